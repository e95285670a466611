#include "attest/bundles/hipdnn/integers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "attest/reference/graph_rules.hpp"
#include "attest/reference/problem.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::hipdnn {
namespace {

constexpr int64_t kMaxIntegers = int64_t{1} << 22;
constexpr int64_t kUnusedEntry = -1;
constexpr std::array kSides{Port::SeqLenQ, Port::SeqLenKv};

using Integers = std::vector<int64_t>;

[[noreturn]] void too_large() { throw Unsupported("the graph's ragged strides and multipliers overflow 64 bits"); }

int64_t product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) too_large();
  return result;
}

int64_t sum(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) too_large();
  return result;
}

// A ragged tensor, or a packed page table, whose "rows" are entries.
struct RaggedUser {
  const Tensor* tensor;
  Port side;
  int64_t keys_per_row = 1;

  int64_t row_stride() const { return tensor->strides[2]; }
  int64_t row_of(int64_t offset) const { return product(offset, tensor->ragged_multiplier) / row_stride(); }

  // Head-major rows must end before the next head starts.
  int64_t row_capacity() const {
    int64_t rows = INT32_MAX;
    for (const size_t axis : {1, 3}) {
      const int64_t stride = tensor->strides[axis];
      if (tensor->dims[axis] > 1 && stride > row_stride()) rows = std::min(rows, stride / row_stride());
    }
    return rows;
  }
};

class Completion {
 public:
  Completion(Case& spec, const BlockRows& blocks) : spec_(spec), blocks_(blocks), sizes_(resolve_sizes(spec)) {
    for (const Port port : all_ports()) {
      if (!graph().has(port)) continue;
      if (const auto side = length_port_of(port)) add_user({graph().find(port), *side});
      if (const auto table = graph().page_table_of(port)) {
        tables_.emplace_back(graph().find(*table), graph().find(port));
        add_user({graph().find(*table), Port::SeqLenKv, graph().find(port)->dims[2]});
      }
    }
  }

  void run() {
    for (const Port side : kSides) lengths_[side] = known_lengths(side);
    draw_lengths();
    for (const RaggedUser& user : users_) {
      if (given(*user.tensor->ragged_offset) == nullptr) lay_out(*user.tensor->ragged_offset);
    }
    for (const auto& [table, container] : tables_) {
      if (given(table->uid) == nullptr) assign_pages(*table, *container);
    }
  }

 private:
  const Graph& graph() const { return spec_.graph; }
  int64_t maximum(Port side) const { return side == Port::SeqLenQ ? sizes_.max_queries : sizes_.max_keys; }

  const Integers* given(Uid uid) const {
    const auto found = spec_.integers.find(uid);
    return found != spec_.integers.end() ? &found->second : nullptr;
  }

  // A tensor that resolve() will refuse is left for it to name.
  void add_user(const RaggedUser& user) {
    if (!user.tensor->ragged_offset || user.row_stride() <= 0) return;
    const Integers* offsets = given(*user.tensor->ragged_offset);
    const bool usable = offsets == nullptr || (std::ssize(*offsets) == sizes_.batches + 1 &&
                                               *std::min_element(offsets->begin(), offsets->end() - 1) >= 0);
    if (usable) users_.push_back(user);
  }

  // The rows between each batch's start and the next start in memory.
  void limit_by_offsets(const RaggedUser& user, const Integers& offsets, Integers& room) const {
    std::vector<std::pair<int64_t, int64_t>> starts;
    starts.reserve(sizes_.batches);
    for (int64_t batch = 0; batch < sizes_.batches; ++batch) starts.emplace_back(user.row_of(offsets[batch]), batch);
    std::sort(starts.begin(), starts.end());
    const int64_t end_row = user.row_of(std::max<int64_t>(offsets.back(), 0));
    const int64_t last_end = end_row >= starts.back().first ? end_row : user.row_capacity();
    for (size_t index = 0; index < starts.size(); ++index) {
      const auto [row, batch] = starts[index];
      const int64_t rows = (index + 1 < starts.size() ? starts[index + 1].first : last_end) - row;
      room[batch] = std::min(room[batch], std::clamp<int64_t>(rows, 0, INT32_MAX) * user.keys_per_row);
    }
  }

  void limit_by_pages(const Tensor& table, const Tensor& container, Integers& room) const {
    const Integers* entries = table.ragged_offset ? nullptr : given(table.uid);
    const int64_t width = table.dims[2];
    for (int64_t batch = 0; batch < sizes_.batches; ++batch) {
      int64_t pages = std::max<int64_t>(container.dims[0] / sizes_.batches, 1);
      if (entries != nullptr && std::ssize(*entries) == sizes_.batches * width) {
        const auto first = entries->begin() + batch * width;
        pages = std::find_if(first, first + width, [](int64_t page) { return page < 0; }) - first;
      }
      room[batch] = std::min(room[batch], pages * container.dims[2]);
    }
  }

  // The longest that each sequence can be.
  Integers room_of(Port side) const {
    Integers room(sizes_.batches, maximum(side));
    const bool is_spelt_out =
        !graph().lengths_in_use(side) && std::any_of(users_.begin(), users_.end(), [&](const RaggedUser& user) {
          return user.side == side && given(*user.tensor->ragged_offset) != nullptr;
        });
    for (const RaggedUser& user : users_) {
      if (user.side != side) continue;
      if (const Integers* offsets = given(*user.tensor->ragged_offset)) {
        limit_by_offsets(user, *offsets, room);
      } else if (!is_spelt_out) {
        for (int64_t& rows : room) rows = std::min(rows, user.row_capacity() / sizes_.batches * user.keys_per_row);
      }
    }
    if (side == Port::SeqLenKv) {
      for (const auto& [table, container] : tables_) limit_by_pages(*table, *container, room);
    }
    const Integers blocks = block_rows(side);
    for (size_t batch = 0; batch < blocks.size(); ++batch) room[batch] = std::min(room[batch], blocks[batch]);
    return room;
  }

  Integers block_rows(Port side) const {
    const auto found = blocks_.find(side);
    return found != blocks_.end() && std::ssize(found->second) == sizes_.batches ? found->second : Integers();
  }

  // Empty if they are ours to draw.
  Integers known_lengths(Port side) const {
    if (const auto port = graph().lengths_in_use(side)) {
      const Integers* lengths = given(*graph().uid_at(*port));
      if (lengths == nullptr) return {};
      Integers usable = *lengths;
      for (size_t batch = 0; port != side && batch + 1 < usable.size(); ++batch) {
        usable[batch] = std::max<int64_t>(usable[batch + 1], 0) - std::max<int64_t>(usable[batch], 0);
      }
      usable.resize(sizes_.batches);
      for (int64_t& length : usable) length = std::clamp<int64_t>(length, 0, maximum(side));
      return usable;
    }
    // Without a length tensor, the offsets spell out the lengths: these are free only if any can be spelt.
    const bool fixed = std::any_of(users_.begin(), users_.end(), [&](const RaggedUser& user) {
      const Uid offsets = *user.tensor->ragged_offset;
      return user.side == side && (given(offsets) != nullptr || user.row_of(offset_step(offsets)) != 1);
    });
    return fixed || !block_rows(side).empty() ? room_of(side) : Integers();
  }

  bool sides_share_a_tensor() const {
    const auto of_queries = graph().lengths_in_use(Port::SeqLenQ);
    const auto of_keys = graph().lengths_in_use(Port::SeqLenKv);
    if (of_queries && of_keys && graph().uid_at(*of_queries) == graph().uid_at(*of_keys)) return true;
    return std::any_of(users_.begin(), users_.end(), [&](const RaggedUser& one) {
      return std::any_of(users_.begin(), users_.end(), [&](const RaggedUser& other) {
        return one.side != other.side && one.tensor->ragged_offset == other.tensor->ragged_offset;
      });
    });
  }

  // The first sequence is as long as it can be, so that the graph's whole extent is in use.
  void draw_lengths() {
    const bool shared = sides_share_a_tensor();
    for (const Port side : kSides) {
      Integers& lengths = lengths_[side];
      if (!lengths.empty()) continue;
      lengths = room_of(side);
      if (shared) {
        const Integers other = room_of(side == Port::SeqLenQ ? Port::SeqLenKv : Port::SeqLenQ);
        for (size_t batch = 0; batch < lengths.size(); ++batch) lengths[batch] = std::min(lengths[batch], other[batch]);
      }
      Random random(derive_seed(spec_.seed, static_cast<uint64_t>(shared ? Port::SeqLenQ : side)));
      for (size_t batch = 1; batch < lengths.size(); ++batch) {
        lengths[batch] = random.between(std::min<int64_t>(lengths[batch], 1), lengths[batch]);
      }
      if (const auto port = graph().lengths_in_use(side)) {
        spec_.integers[*graph().uid_at(*port)] = port == side ? lengths : running_sums(lengths);
      }
    }
  }

  // The smallest offset that is a whole number of rows in every tensor that shares the table.
  int64_t offset_step(Uid offsets) const {
    int64_t step = 1;
    for (const RaggedUser& user : users_) {
      if (user.tensor->ragged_offset != offsets) continue;
      const int64_t own = user.row_stride() / std::gcd(user.row_stride(), user.tensor->ragged_multiplier);
      step = product(step, own / std::gcd(step, own));
    }
    return step;
  }

  void lay_out(Uid uid) {
    const int64_t step = offset_step(uid);
    Integers steps(sizes_.batches);
    for (const RaggedUser& user : users_) {
      if (user.tensor->ragged_offset != uid) continue;
      const Integers blocks = user.keys_per_row == 1 ? block_rows(user.side) : Integers();
      for (int64_t batch = 0; batch < sizes_.batches; ++batch) {
        const int64_t rows = divide_up(lengths_.at(user.side)[batch], user.keys_per_row);
        const int64_t taken = std::max(rows, blocks.empty() ? 0 : blocks[batch]);
        steps[batch] = std::max(steps[batch], divide_up(taken, user.row_of(step)));
      }
    }
    Integers offsets{0};
    for (const int64_t count : steps) offsets.push_back(sum(offsets.back(), product(count, step)));
    spec_.integers[uid] = std::move(offsets);
  }

  // Pages are dealt in a seeded order, and shared between sequences if there are too few.
  void assign_pages(const Tensor& table, const Tensor& container) {
    const Integers* offsets = table.ragged_offset ? given(*table.ragged_offset) : nullptr;
    if (table.ragged_offset && (offsets == nullptr || std::ssize(*offsets) <= sizes_.batches)) return;
    int64_t pool = std::min(container.dims[0], kMaxIntegers);
    for (const auto& [other_table, other] : tables_) {
      if (other_table == &table) pool = std::min(pool, other->dims[0]);
    }
    Integers pages(pool);
    std::iota(pages.begin(), pages.end(), 0);
    Random(derive_seed(spec_.seed, table.uid)).shuffle(pages);

    Integers entries(integer_count(table), kUnusedEntry);
    const int64_t stride = offsets != nullptr ? table.strides[2] : 1;
    int64_t dealt = 0;
    for (int64_t batch = 0; batch < sizes_.batches; ++batch) {
      const int64_t first =
          offsets != nullptr ? product((*offsets)[batch], table.ragged_multiplier) : batch * table.dims[2];
      const int64_t used = divide_up(lengths_.at(Port::SeqLenKv)[batch], container.dims[2]);
      for (int64_t entry = 0; entry < used && first >= 0; ++entry) {
        const int64_t at = sum(first, product(entry, stride));
        if (std::max(at, dealt) >= kMaxIntegers) throw Unsupported("the page table is above the limit of 4 Mi entries");
        if (at >= std::ssize(entries)) entries.resize(at + 1, kUnusedEntry);
        entries[at] = pages[dealt++ % pool];
      }
    }
    spec_.integers[table.uid] = std::move(entries);
  }

  Case& spec_;
  const BlockRows& blocks_;
  Problem sizes_;
  std::vector<RaggedUser> users_;
  std::vector<std::pair<const Tensor*, const Tensor*>> tables_;  // each with its container
  std::map<Port, Integers> lengths_;
};

}  // namespace

bool holds_integers(const Graph& graph, const Tensor& tensor) {
  for (const Port port : all_ports()) {
    if (facts_of(port).holds_integers() && graph.uid_at(port) == tensor.uid) return true;
  }
  return std::any_of(graph.tensors.begin(), graph.tensors.end(),
                     [&](const Tensor& user) { return user.ragged_offset == tensor.uid; });
}

int64_t integer_count(const Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t extent : tensor.dims) {
    count *= std::clamp<int64_t>(extent, 0, kMaxIntegers + 1);
    if (count > kMaxIntegers) {
      throw Unsupported(fmt::format("tensor {}: a table is above the limit of 4 Mi entries", tensor.uid));
    }
  }
  return count;
}

void complete_integers(Case& spec, const BlockRows& blocks) { Completion(spec, blocks).run(); }

}  // namespace attest::hipdnn
