#include "attest/reference/tensor_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "attest/reference/geometry.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/parallel.hpp"

namespace attest {
namespace {

constexpr uint64_t kEveryByte = 0x0101010101010101;
constexpr size_t kRunLength = 256;  // elements converted at a time

void write_integers(const Layout& layout, const std::vector<int64_t>& values, SparseBuffer& buffer) {
  const bool is_whole_buffer = layout.storage == Storage::Ragged;
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const int64_t offset =
        is_whole_buffer ? index : layout.row_offset(index / layout.shape[2], 0, index % layout.shape[2]);
    write_bits(buffer, layout.type, offset, values[index]);
  }
}

// Bias and dropout mask have a row per query and a column per key; their pad rows and columns stay poison.
int64_t live_extent(const Layout& layout, size_t axis, const std::vector<int64_t>& lengths, int64_t batch) {
  const int64_t length = layout.shape[0] == 1 ? *std::max_element(lengths.begin(), lengths.end()) : lengths[batch];
  return std::min(layout.shape[axis], length);
}

// The tensor's own batch and head numbers.
std::set<std::pair<int64_t, int64_t>> sampled_heads(const Problem& problem, const Layout& layout,
                                                    const Sample& sample) {
  std::set<std::pair<int64_t, int64_t>> heads;
  for (const RowRange& range : sample) {
    heads.emplace(layout.shape[0] == 1 ? 0 : range.batch, range.head / (problem.q_heads / layout.shape[1]));
  }
  return heads;
}

// The most that the pages under these heads can take. Neighbouring rows or neighbouring heads may share pages.
double bytes_under(const Layout& layout, const std::set<std::pair<int64_t, int64_t>>& heads) {
  const auto bytes_of = [&](size_t axis, double count) {
    return count * static_cast<double>(layout.strides[axis]) * size_of(layout.type);
  };
  const double row = bytes_of(3, layout.shape[3]) + SparseBuffer::kPageSize;
  double total = 0;
  for (auto next = heads.begin(); next != heads.end();) {
    const auto [batch, first] = *next;
    int64_t run = 0;
    for (; next != heads.end() && *next == std::pair(batch, first + run); ++next) ++run;
    const double rows = layout.stored_rows(batch);
    total += std::min(run * (bytes_of(2, rows) + row), rows * (bytes_of(1, run) + row));
  }
  return total;
}

void fill_from_recipe(const Problem& problem, Port port, const Sample& sample, SparseBuffer& buffer) {
  const Layout& layout = problem.layout(port);
  const Recipe recipe = problem.recipe(port);
  const bool is_per_score = port == Port::Bias || port == Port::DropoutMask;
  const Uid uid = problem.tensor(port).uid;
  std::vector<double> values;
  const auto fill_head = [&](int64_t batch, int64_t head) {
    const int64_t rows = is_per_score ? live_extent(layout, 2, problem.queries, batch) : layout.live_rows(batch);
    values.resize(is_per_score ? live_extent(layout, 3, problem.keys, batch) : layout.shape[3]);
    for (int64_t row = 0; row < rows; ++row) {
      fill_row(recipe, problem.spec.seed, uid, layout.shape, {batch, head, row, 0}, values);
      write_row(layout, buffer, batch, head, row, values);
    }
  };
  if (!sample.empty()) {
    for (const auto& [batch, head] : sampled_heads(problem, layout, sample)) fill_head(batch, head);
    return;
  }
  for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
    for (int64_t head = 0; head < layout.shape[1]; ++head) fill_head(batch, head);
  }
}

void fill_input(const Problem& problem, Port port, const Sample& sample, SparseBuffer& buffer) {
  const Tensor& tensor = problem.tensor(port);
  const auto integers = problem.spec.integers.find(tensor.uid);
  if (tensor.baked_value) {
    write_bits(buffer, tensor.type, 0, *tensor.baked_value);
  } else if (size_of(tensor.type) >= 4 && !is_float(tensor.type) && integers != problem.spec.integers.end()) {
    write_integers(problem.layout(port), integers->second, buffer);
  } else if (port != Port::O && port != Port::Stats) {
    fill_from_recipe(problem, port, sample, buffer);
  }
}

// Whether every element of a view is one of its owner's, as V's are in a latent cache.
bool lies_within(const Layout& view, const Layout& owner) {
  return view.start == 0 && view.shape[3] <= owner.shape[3] && view.shape[1] == owner.shape[1] &&
         std::tie(view.shape[0], view.shape[2], view.strides, view.lengths, view.origins, view.pages, view.page_size) ==
             std::tie(owner.shape[0], owner.shape[2], owner.strides, owner.lengths, owner.origins, owner.pages,
                      owner.page_size);
}

// Rule 37: a view shows its owner's values, unless the case gives it a recipe of its own.
std::vector<Port> inputs_in_filling_order(const Problem& problem) {
  const std::vector<Port> inputs = problem.ports(Role::Input);
  std::array<std::vector<Port>, 3> turns;
  for (const Port port : inputs) {
    const Tensor& tensor = problem.tensor(port);
    const auto covers_it = [&](Port other) {
      return problem.tensor(other).uid == tensor.alias->of && lies_within(problem.layout(port), problem.layout(other));
    };
    const size_t turn = !tensor.alias ? 1 : problem.spec.recipes.contains(tensor.uid) ? 2 : 0;
    if (turn > 0 || std::ranges::none_of(inputs, covers_it)) turns.at(turn).push_back(port);
  }
  for (const size_t turn : {1, 2}) turns[0].insert(turns[0].end(), turns.at(turn).begin(), turns.at(turn).end());
  return turns[0];
}

// Calls visit(address, room for its bytes, its values) for each contiguous run of a row that starts at element `start`.
template <class T, class Visit>
void for_each_run(const Layout& layout, int64_t start, std::span<T> values, Visit visit) {
  const size_t size = size_of(layout.type);
  const size_t run = layout.strides[3] == 1 ? kRunLength : 1;
  std::array<std::byte, kRunLength * sizeof(double)> bytes;
  for (size_t column = 0; column < values.size(); column += run) {
    const size_t count = std::min(run, values.size() - column);
    visit((start + column * layout.strides[3]) * size, std::span(bytes).first(count * size),
          values.subspan(column, count));
  }
}

}  // namespace

uint64_t input_poison(DataType type) {
  if (type == DataType::Int8) return 0x80 * kEveryByte;  // it has no NaN, so its number of the greatest size
  return is_float(type) && format_of(type).specials == Specials::Fnuz ? 0x80 * kEveryByte : ~uint64_t{0};
}

uint64_t output_poison(DataType type) {
  // A NaN in half, bfloat16, float and double alike, with a payload that no arithmetic produces.
  return size_of(type) == 1 ? input_poison(type) : 0x7FF57FF57FF57FF5;
}

double footprint(const Problem& problem, const Sample& sample) {
  double total = 0;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const Layout& layout = problem.layout(port);
    double rows = 0;
    auto span = static_cast<double>(layout.bytes());
    if (sample.empty()) {
      for (int64_t batch = 0; batch < layout.shape[0]; ++batch)
        rows += 1.0 * layout.shape[1] * layout.stored_rows(batch);
    } else {
      const auto heads = sampled_heads(problem, layout, sample);
      for (const auto& [batch, head] : heads) rows += layout.stored_rows(batch);
      if (layout.storage != Storage::Paged) span = std::min(span, bytes_under(layout, heads));
    }
    // Far-apart rows or columns take a page each, but never more than the span. Broadcast elements count too,
    // because the oracle holds each.
    const double dense = rows * layout.shape[3] * size_of(layout.type);
    const double row_bytes = 1.0 * layout.shape[3] * size_of(layout.type) * layout.strides[3];
    const double scattered =
        rows * (std::min(row_bytes, 1.0 * layout.shape[3] * SparseBuffer::kPageSize) + SparseBuffer::kPageSize);
    total += std::max(dense, std::min(scattered, span));
  }
  return total;
}

TensorData materialize(const Problem& problem, const Sample& sample, int threads, UnusedBytes unused) {
  if (const double bytes = footprint(problem, sample); bytes > kMaxFootprint) {
    throw Unsupported(
        fmt::format("the tensors need {:.3g} GiB, above the limit of {} GiB", bytes / 0x1p30, kMaxFootprint / 0x1p30));
  }
  TensorData data;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const Layout& layout = problem.layout(port);
    const bool is_output = role_of(port, problem.graph().direction) == Role::Output;
    const uint64_t input_filler = unused == UnusedBytes::Zero ? 0 : input_poison(layout.type);
    data.try_emplace(layout.uid, layout.bytes(), is_output ? output_poison(layout.type) : input_filler);
    if (const auto offsets = problem.tensor(port).ragged_offset) {
      const Layout table = dense_layout(*problem.graph().find(*offsets), name_of(port));
      write_integers(table, problem.spec.integers.at(*offsets),
                     data.try_emplace(*offsets, table.bytes()).first->second);
    }
  }

  // A buffer is filled by one thread in one order, because broadcast rows and shared pages overwrite each other.
  std::vector<TensorData::value_type*> buffers;
  for (auto& entry : data) buffers.push_back(&entry);
  const std::vector<Port> inputs = inputs_in_filling_order(problem);
  const auto fill = [&](int64_t index) {
    for (const Port port : inputs) {
      if (problem.layout(port).uid == buffers[index]->first) fill_input(problem, port, sample, buffers[index]->second);
    }
  };
  run_tasks(std::ssize(buffers), threads, [&] { return fill; });
  return data;
}

void read_row(const Layout& layout, const SparseBuffer& buffer, int64_t batch, int64_t head, int64_t row,
              std::span<double> values) {
  for_each_run(layout, layout.row_offset(batch, head, row), values,
               [&](uint64_t address, std::span<std::byte> bytes, std::span<double> run) {
                 buffer.read(address, bytes);
                 decode_run(layout.type, bytes.data(), run);
               });
}

void write_row(const Layout& layout, SparseBuffer& buffer, int64_t batch, int64_t head, int64_t row,
               std::span<const double> values) {
  for_each_run(layout, layout.row_offset(batch, head, row), values,
               [&](uint64_t address, std::span<std::byte> bytes, std::span<const double> run) {
                 encode_run(layout.type, run, bytes.data());
                 buffer.write(address, bytes);
               });
}

uint64_t read_bits(const SparseBuffer& buffer, DataType type, int64_t offset) {
  uint64_t bits = 0;
  buffer.read(offset * size_of(type), std::as_writable_bytes(std::span(&bits, 1)).first(size_of(type)));
  return bits;
}

void write_bits(SparseBuffer& buffer, DataType type, int64_t offset, uint64_t bits) {
  buffer.write(offset * size_of(type), std::as_bytes(std::span(&bits, 1)).first(size_of(type)));
}

double read_element(const Problem& problem, const TensorData& data, Port port, const Index4& at) {
  const Layout& layout = problem.layout(port);
  return decode(layout.type, read_bits(data.at(layout.uid), layout.type, layout.offset(at)));
}

void apply_descales(const Problem& problem, const TensorData& data, Port operand, const Index4& start,
                    std::span<double> row) {
  const Port port = descale_of(operand);
  if (!problem.has(port)) return;
  const int64_t length = problem.layout(port).block[3];
  for (int64_t first = 0; first < std::ssize(row); first += length) {
    const double descale = read_descale(problem, data, operand, {start[0], start[1], start[2], first});
    for (double& value : row.subspan(first, std::min(length, std::ssize(row) - first))) value *= descale;
  }
}

double read_descale(const Problem& problem, const TensorData& data, Port operand, const Index4& at) {
  const Port port = descale_of(operand);
  return problem.has(port) ? read_element(problem, data, port, problem.layout(port).block_of(at)) : 1;
}

}  // namespace attest
