#include "attest/reference/cases/blueprint.hpp"

#include <algorithm>
#include <numeric>

#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

constexpr Uid kOffsetUidBase = 100;
constexpr int64_t kUnusedEntry = -1;

std::vector<int64_t> seeded_order(int64_t count, bool shuffled, uint64_t seed) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (shuffled) Random(seed).shuffle(order);
  return order;
}

// The Q side or the K/V side: how long its sequences are, and where they start if it is ragged.
struct Side {
  bool ragged = false;
  Packing packing;
  std::vector<int64_t> lengths;
  std::vector<int64_t> first_rows;  // one per batch, then the end
};

class CaseBuilder {
 public:
  explicit CaseBuilder(const Blueprint& blueprint) : plan_(blueprint), arrangements_(blueprint.arrangements) {
    for (const auto& [port, uid] : plan_.uids) first_free_uid_ = std::max(first_free_uid_, uid + 1);
    spec_.seed = plan_.seed;
    spec_.options = plan_.options;
    spec_.placement = plan_.placement;
    spec_.graph.direction = uses(Feature::Backward) ? Direction::Backward : Direction::Forward;
    spec_.graph.attributes = plan_.attributes;
  }

  Case build() && {
    add_lengths();
    if (shares(Sharing::Fused)) interleave();
    add_main_tensors();
    add_score_tensors();
    add_dropout();
    add_quantisation();
    if (shares(Sharing::Fused)) fuse();
    for (const auto& [port, recipe] : plan_.recipes) {
      if (spec_.graph.has(port)) spec_.recipes.try_emplace(uid_of(port), recipe);
    }
    return std::move(spec_);
  }

 private:
  bool uses(Feature feature) const { return plan_.features.has(feature); }
  uint64_t stream_of(Port port) const { return derive_seed(plan_.seed, static_cast<uint64_t>(port)); }
  Uid offsets_uid_of(Port port) const { return first_free_uid_ + kOffsetUidBase + static_cast<Uid>(port); }

  Uid uid_of(Port port) const {
    const auto given = plan_.uids.find(port);
    return given != plan_.uids.end() ? given->second : first_free_uid_ + static_cast<Uid>(port);
  }

  Arrangement arrangement_of(Port port, AxisOrder usual) const {
    const auto found = arrangements_.find(port);
    return found != arrangements_.end() ? found->second : Arrangement{usual};
  }

  Tensor& add(Port port, DataType type, const Index4& dims, AxisOrder usual = AxisOrder::BHSD) {
    const Arrangement arrangement = arrangement_of(port, usual);
    spec_.graph.uid_at(port) = uid_of(port);
    return spec_.graph.tensors.emplace_back(Tensor{.uid = uid_of(port),
                                                   .name = std::string(name_of(port)),
                                                   .type = type,
                                                   .dims = {dims.begin(), dims.end()},
                                                   .strides = strides_for(dims, arrangement),
                                                   .alignment = arrangement.alignment});
  }

  Tensor& add(Port port, DataType type = DataType::Float) { return add(port, type, dims_of(port, plan_)); }

  // Tensors whose offsets are equal share one table, as they do in real graphs.
  void attach_offsets(Port port, std::vector<int64_t> offsets, bool wide) {
    Graph& graph = spec_.graph;
    for (const auto& [uid, values] : spec_.integers) {
      if (uid < offsets_uid_of(Port::Q) || values != offsets) continue;
      graph.find(port)->ragged_offset = uid;
      return;
    }
    const Uid uid = offsets_uid_of(port);
    wide = wide || *std::max_element(offsets.begin(), offsets.end()) > INT32_MAX;
    graph.find(port)->ragged_offset = uid;
    graph.tensors.push_back({.uid = uid,
                             .name = std::string(name_of(port)) + "_ragged_offset",
                             .type = wide ? DataType::Int64 : DataType::Int32,
                             .dims = {plan_.batches + 1, 1, 1, 1},
                             .strides = {1, 1, 1, 1}});
    spec_.integers[uid] = std::move(offsets);
  }

  Side make_side(bool ragged, Packing packing, bool has_lengths, std::vector<int64_t> lengths, int64_t maximum,
                 Port port) const {
    if (!ragged && !has_lengths) lengths.clear();
    lengths.resize(plan_.batches, maximum);
    for (int64_t& length : lengths) length = std::min(length, maximum);
    if (!has_lengths) {
      packing.gap = 0;
      packing.shuffled = false;
      packing.gaps = packing.order = {};
    }
    Side side{ragged, packing, std::move(lengths), std::vector<int64_t>(plan_.batches + 1)};
    int64_t row = packing.first_row;
    if (std::ssize(packing.gaps) != plan_.batches) packing.gaps.assign(plan_.batches, packing.gap);
    if (std::ssize(packing.order) != plan_.batches) {
      packing.order = seeded_order(plan_.batches, packing.shuffled, stream_of(port));
    }
    for (const int64_t batch : packing.order) {
      side.first_rows[batch] = row;
      row += side.lengths[batch] + packing.gaps[batch];
    }
    side.first_rows.back() = row;
    return side;
  }

  void add_lengths() {
    const bool ragged_q = uses(Feature::RaggedQ);
    const bool ragged_kv = uses(Feature::RaggedKv) && !uses(Feature::Paged);
    const bool padded = uses(Feature::Padded);
    bool kv_lengths = uses(Feature::Paged) || (ragged_kv ? plan_.kv_packing.with_lengths : padded);
    bool q_lengths = uses(Feature::Paged) || (ragged_q ? plan_.q_packing.with_lengths : padded);
    // Both or neither, but for rule 20.
    q_lengths = q_lengths || (kv_lengths && (!ragged_q || uses(Feature::Backward)));
    kv_lengths = kv_lengths || q_lengths;

    q_side_ = make_side(ragged_q, plan_.q_packing, q_lengths, plan_.queries, plan_.max_queries, Port::SeqLenQ);
    kv_side_ = make_side(ragged_kv, plan_.kv_packing, kv_lengths, plan_.keys, plan_.max_keys, Port::SeqLenKv);
    const auto add_side = [&](Port lengths, const Side& side) {
      const Port port = uses(Feature::CuSeqLen) ? running_sums_of(lengths) : lengths;
      spec_.integers[add(port, DataType::Int32).uid] = port == lengths ? side.lengths : running_sums(side.lengths);
    };
    if (q_lengths) add_side(Port::SeqLenQ, q_side_);
    if (kv_lengths) add_side(Port::SeqLenKv, kv_side_);
    if (!kv_lengths) spec_.graph.attributes.padding_mask = false;
  }

  void add_tokens(Port port, DataType type) {
    const Side& side = length_port_of(port) == Port::SeqLenQ ? q_side_ : kv_side_;
    const Index4 dims = dims_of(port, plan_);
    Tensor& tensor = add(port, type, dims);
    if (!side.ragged) return;

    const Arrangement arrangement = arrangement_of(port, AxisOrder::BSHD);
    const bool head_major = arrangement.order == AxisOrder::BHSD || arrangement.order == AxisOrder::HBSD;
    const Index4 extents{1, dims[1], std::max<int64_t>(side.first_rows.back(), 1), dims[3]};
    tensor.strides = strides_for(extents, {head_major ? AxisOrder::BHSD : AxisOrder::BSHD, arrangement.padding});
    const int64_t row_stride = tensor.strides[2];
    tensor.strides[0] = dims[1] * dims[2] * dims[3];
    tensor.ragged_multiplier = side.packing.row_offsets ? std::max<int64_t>(row_stride, 1) : 1;
    tensor.spare_rows = side.packing.spare_rows;

    std::vector<int64_t> offsets = side.first_rows;
    for (int64_t& offset : offsets) offset *= row_stride / tensor.ragged_multiplier;
    if (side.packing.shuffled) offsets.back() = kUnusedEntry;
    attach_offsets(port, std::move(offsets), side.packing.wide_offsets);
  }

  void add_page_table(Port port, const Paging& paging, const std::vector<int64_t>& order) {
    const int64_t entries = divide_up(plan_.max_keys, paging.page_size);
    const bool packed = uses(Feature::PackedTable);
    std::vector<int64_t> table;
    std::vector<int64_t> offsets{0};
    size_t next = 0;
    for (const int64_t keys : kv_side_.lengths) {
      const int64_t used = divide_up(keys, paging.page_size);
      for (int64_t entry = 0; entry < used; ++entry) table.push_back(paging.first_page + order[next++]);
      if (!packed) table.insert(table.end(), entries - used, kUnusedEntry);
      offsets.push_back(std::ssize(table));
    }
    Tensor& tensor = add(port, DataType::Int32, {plan_.batches, 1, entries, 1});
    spec_.integers[tensor.uid] = std::move(table);
    if (!packed) return;
    tensor.strides = {entries, entries, 1, 1};
    attach_offsets(port, std::move(offsets), false);
  }

  void add_keys(Port port, Port table, const std::optional<Paging>& paging) {
    if (!uses(Feature::Paged) || !paging) return add_tokens(port, plan_.type_of(port));

    int64_t used = 0;
    for (const int64_t keys : kv_side_.lengths) used += divide_up(keys, paging->page_size);
    int64_t pool = used + paging->spare_pages;
    std::vector<int64_t> order =
        paging->order.empty() ? seeded_order(pool, paging->shuffled, stream_of(table)) : paging->order;
    // Not drawn again, or tables that were equal would differ.
    for (int64_t page = order.empty() ? 0 : std::ranges::max(order) + 1; std::ssize(order) < used; ++page)
      order.push_back(page);
    for (const int64_t page : order) pool = std::max(pool, page + 1);
    if (port == Port::V && (plan_.shared_table || uses(Feature::View)) && paging == plan_.k_paging) {
      spec_.graph.uid_at(table) = uid_of(Port::PageTableK);
    } else {
      add_page_table(table, *paging, order);
    }
    Index4 dims = dims_of(port, plan_);
    dims[0] = std::max<int64_t>(paging->first_page + pool, 1);
    dims[2] = paging->page_size;
    // With as many pages as batches, a descale for each page would be read as one for each batch (rule 36).
    if (has_block_descale(port) && dims[0] == plan_.batches) ++dims[0];
    add(port, plan_.type_of(port), dims);
    spec_.graph.attributes.max_seq_len_kv = plan_.max_keys;
  }

  void add_main_tensors() {
    using enum Port;
    const DataType output_type = plan_.output_type.value_or(plan_.type);
    const DataType row_type = output_type == DataType::Double ? DataType::Double : DataType::Float;
    add_tokens(Q, plan_.type);
    add_keys(K, PageTableK, plan_.k_paging);
    if (shares(Sharing::Latent)) {
      add_first_columns(V, K, plan_.v_dim);
      spec_.graph.uid_at(PageTableV) = spec_.graph.uid_at(PageTableK);
    } else {
      add_keys(V, PageTableV, shares(Sharing::Fused) ? plan_.k_paging : plan_.v_paging);
    }
    add_tokens(O, output_type);
    if (uses(Feature::Backward) || uses(Feature::Stats)) add_tokens(Stats, row_type);
    if (uses(Feature::Backward)) {
      add_tokens(DO, plan_.type);
      for (const Port gradient : {DQ, DK, DV}) add_tokens(gradient, output_type);
      return;
    }
    spec_.graph.attributes.generate_stats = uses(Feature::Stats);
    if (uses(Feature::MaxSumExp)) {
      for (const Port port : {Max, SumExp}) add_tokens(port, row_type);
    }
  }

  std::vector<Port> fused_ports() const {
    const bool has_query = !uses(Feature::Paged) && plan_.type == plan_.type_of(Port::K) &&
                           plan_.max_queries == plan_.max_keys && q_side_.ragged == kv_side_.ragged &&
                           (!q_side_.ragged || q_side_.first_rows == kv_side_.first_rows);
    return has_query ? std::vector{Port::Q, Port::K, Port::V} : std::vector{Port::K, Port::V};
  }

  int64_t token_size(Port port) const { return dims_of(port, plan_)[1] * dims_of(port, plan_)[3]; }

  void interleave() {
    const Arrangement of_keys = arrangement_of(Port::K, AxisOrder::BSHD);
    int64_t token = 0;
    for (const Port port : fused_ports()) token += token_size(port);
    for (const Port port : fused_ports()) {
      arrangements_[port] = {AxisOrder::BSHD, {of_keys.padding[0], 0, token - token_size(port), 0}, of_keys.alignment};
    }
  }

  void fuse() {
    const std::vector<Port> ports = fused_ports();
    int64_t start = 0;
    for (const Port port : ports) {
      Tensor& tensor = *spec_.graph.find(port);
      if (start > 0) tensor.alias = Alias{uid_of(ports.front()), start * size_of(tensor.type)};
      tensor.alignment = std::gcd(tensor.alignment, start * size_of(tensor.type));
      start += token_size(port);
    }
  }

  bool shares(Sharing sharing) const { return uses(Feature::View) && plan_.sharing == sharing; }

  void add_first_columns(Port port, Port owner, int64_t columns) {
    Tensor view = *spec_.graph.find(owner);
    view.alias = Alias{view.uid};
    spec_.graph.uid_at(port) = view.uid = uid_of(port);
    view.name = name_of(port);
    view.dims[3] = columns;
    spec_.graph.tensors.push_back(std::move(view));
  }

  Index4 score_dims(std::span<const bool> broadcast) const {
    Index4 dims = dims_of(Port::Bias, plan_);
    for (size_t axis = 0; axis < broadcast.size(); ++axis) {
      if (broadcast[axis]) dims[axis] = 1;
    }
    return dims;
  }

  void add_score_tensors() {
    if (uses(Feature::ScaleTensor)) {
      const float scale = plan_.attributes.scale.value_or(1);
      spec_.graph.attributes.scale.reset();
      Tensor& tensor = add(Port::Scale);
      tensor.runtime_scalar = !plan_.baked_scale;
      if (plan_.baked_scale) tensor.baked_value = encode(tensor.type, scale);
      if (!plan_.baked_scale) spec_.recipes[tensor.uid] = Recipe::fixed(scale);
    }
    if (uses(Feature::Bias)) add(Port::Bias, plan_.bias_type, score_dims(plan_.bias_broadcast));
    if (uses(Feature::BiasGradient)) add(Port::DBias, plan_.bias_type, score_dims(plan_.bias_broadcast));
    if (uses(Feature::Sink)) add(Port::Sink, plan_.sink_type);
    if (uses(Feature::SinkGradient)) add(Port::DSink, plan_.sink_type);
    if (uses(Feature::BlockMask)) add(Port::BlockMask, DataType::UInt8);
  }

  void add_dropout() {
    if (uses(Feature::DropoutMask)) {
      add(Port::DropoutMask, DataType::Float, score_dims(plan_.dropout_broadcast));
      add(Port::DropoutScale);
      if (uses(Feature::Backward)) add(Port::DropoutScaleInv);
    }
    if (uses(Feature::DropoutPhilox)) {
      spec_.graph.attributes.dropout_probability = plan_.attributes.dropout_probability.value_or(0.25F);
      for (const Port port : {Port::Seed, Port::Offset}) {
        add(port, DataType::Int64);
        spec_.integers[uid_of(port)] = {static_cast<int64_t>(stream_of(port) >> 2)};
      }
    }
    if (uses(Feature::RngDump)) add(Port::RngDump);
  }

  Encoding encoding_of(Port operand) const {
    return plan_.encodings.contains(operand) ? plan_.encodings.at(operand) : Encoding{plan_.type};
  }

  bool has_block_descale(Port operand) const {
    const Encoding encoding = encoding_of(operand);
    return uses(Feature::Descale) && encoding.descale_type && (encoding.block_rows > 0 || encoding.block_columns > 0);
  }

  void add_descale(Port operand) {
    const bool is_latent = operand == Port::V && shares(Sharing::Latent);
    const Encoding encoding = encoding_of(is_latent ? Port::K : operand);
    const Port port = descale_of(operand);
    const auto blocks = [](int64_t size, int64_t length) { return length > 0 ? divide_up(size, length) : 1; };
    if (!encoding.descale_type) return;
    if (is_latent) return add_first_columns(port, Port::DescaleK, blocks(plan_.v_dim, encoding.block_columns));
    Index4 dims = plan_.per_head_descale ? dims_of(port, plan_) : Index4{1, 1, 1, 1};
    if (has_block_descale(operand)) {
      const std::vector<int64_t> stored = spec_.graph.find(operand)->dims;
      dims = {encoding.block_rows > 0 ? stored[0] : plan_.batches, stored[1], blocks(stored[2], encoding.block_rows),
              blocks(stored[3], encoding.block_columns)};
    }
    add(port, *encoding.descale_type, dims);
  }

  void add_quantisation() {
    for (const Port operand : kOperands) {
      if (uses(Feature::Descale)) add_descale(operand);
    }
    for (const Port port : {Port::ScaleS, Port::DescaleS, Port::ScaleO, Port::AmaxS, Port::AmaxO}) {
      if (uses(*facts_of(port).feature)) add(port);
    }
  }

  const Blueprint& plan_;
  std::map<Port, Arrangement> arrangements_;
  Uid first_free_uid_ = 0;
  Case spec_;
  Side q_side_;
  Side kv_side_;
};

}  // namespace

std::array<size_t, 4> axes_of(AxisOrder order) {
  constexpr auto kAxes =
      std::to_array<std::array<size_t, 4>>({{3, 2, 1, 0}, {3, 1, 2, 0}, {3, 1, 0, 2}, {3, 2, 0, 1}, {2, 3, 1, 0}});
  return kAxes.at(static_cast<size_t>(order));
}

std::vector<int64_t> strides_for(const Index4& extents, const Arrangement& arrangement) {
  std::vector<int64_t> strides(4);
  int64_t next = 1;
  for (const size_t axis : axes_of(arrangement.order)) {
    // Padding that makes elements overlap can outweigh an axis that has been shortened.
    strides[axis] = std::max<int64_t>(next + arrangement.padding[axis], 0);
    next = strides[axis] * extents[axis];
  }
  return strides;
}

Case build_case(const Blueprint& blueprint) { return CaseBuilder(blueprint).build(); }

}  // namespace attest
