#include "attest/reference/geometry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "attest/reference/graph_rules.hpp"
#include "attest/reference/shape_rules.hpp"
#include "attest/reference/sparse_buffer.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

__extension__ using Wide = __int128;  // holds any product of an extent and a stride

[[noreturn]] void reject(int rule, std::string_view field, const std::string& cause) {
  throw InvalidGraph(rule, std::string(field), cause);
}

int64_t within_limit(Wide elements, DataType type, std::string_view field) {
  if (elements > static_cast<Wide>(SparseBuffer::kMaxSize / size_of(type))) {
    throw Unsupported(fmt::format("{}: its dims, strides and offsets span more than the limit of 1 TiB", field));
  }
  return static_cast<int64_t>(elements);
}

int64_t span_of(const Index4& extents, const Index4& strides, DataType type, std::string_view field) {
  Wide span = 1;
  for (size_t axis = 0; axis < 4; ++axis) span += static_cast<Wide>(extents[axis] - 1) * strides[axis];
  return within_limit(span, type, field);
}

// Rule 21: each stride must reach the span of the smaller ones. A zero stride is a broadcast.
bool has_aliasing(const Index4& extents, const Index4& strides) {
  std::array<size_t, 4> axes{0, 1, 2, 3};
  std::sort(axes.begin(), axes.end(), [&](size_t a, size_t b) { return strides[a] < strides[b]; });
  int64_t span = 1;
  for (const size_t axis : axes) {
    if (extents[axis] == 1 || strides[axis] == 0) continue;
    if (strides[axis] < span) return true;
    span += (extents[axis] - 1) * strides[axis];
  }
  return false;
}

const std::vector<int64_t>& integers_of(const Case& spec, const Tensor& tensor, std::string_view field) {
  const auto found = spec.integers.find(tensor.uid);
  if (found == spec.integers.end())
    throw InputError(fmt::format("{}: the case has no values for uid {}", field, tensor.uid));
  const std::vector<int64_t>& values = found->second;
  for (const int64_t value : values) {
    if (tensor.type == DataType::Int32 && value != static_cast<int32_t>(value)) {
      throw InputError(fmt::format("{}: {} does not fit int32", field, value));
    }
  }
  if (tensor.ragged_offset) return values;

  const Layout layout = dense_layout(tensor, field);
  const int64_t count = layout.shape[0] * layout.shape[2];
  if (std::ssize(values) != count)
    throw InputError(fmt::format("{}: {} values for {} elements", field, values.size(), count));
  if (has_aliasing(layout.shape, layout.strides)) throw Unsupported(fmt::format("{}: its elements overlap", field));
  for (int64_t index = 0; index < count; ++index) {
    const int64_t batch = layout.strides[0] == 0 ? 0 : index / layout.shape[2];
    const int64_t entry = layout.strides[2] == 0 ? 0 : index % layout.shape[2];
    if (values[index] != values[batch * layout.shape[2] + entry]) {
      throw InputError(fmt::format("{}: values differ along an axis of stride 0", field));
    }
  }
  return values;
}

// The first row of every batch, and the end if `count` asks for it.
std::vector<int64_t> first_rows(const Problem& problem, Port port, int64_t count) {
  const std::string_view field = name_of(port);
  const Tensor& tensor = *problem.graph().find(port);
  const Tensor& table = *problem.graph().find(*tensor.ragged_offset);
  if (table.dims != std::vector<int64_t>{problem.batches + 1, 1, 1, 1}) {
    reject(21, field,
           fmt::format("its offset table has dims [{}], expected [{},1,1,1]", fmt::join(table.dims, ","),
                       problem.batches + 1));
  }
  if (table.type != DataType::Int32 && table.type != DataType::Int64) {
    reject(16, field, fmt::format("its offset table is {}, expected int32 or int64", name_of(table.type)));
  }
  const int64_t row_stride = tensor.strides[2];
  if (row_stride <= 0) reject(21, field, "a ragged tensor needs a positive row stride");

  const std::vector<int64_t>& offsets = integers_of(problem.spec, table, fmt::format("{}.ragged_offset", field));
  std::vector<int64_t> rows;
  for (int64_t batch = 0; batch < count; ++batch) {
    if (offsets[batch] < 0) reject(21, field, fmt::format("offset[{}] is {}", batch, offsets[batch]));
    const int64_t origin =
        within_limit(static_cast<Wide>(offsets[batch]) * tensor.ragged_multiplier, tensor.type, field);
    if (origin % row_stride != 0) {
      reject(21, field,
             fmt::format("offset[{}] gives element {}, which is not a multiple of the row stride {}", batch, origin,
                         row_stride));
    }
    rows.push_back(origin / row_stride);
  }
  return rows;
}

std::vector<int64_t> lengths_from_offsets(const Problem& problem, Port port, int64_t maximum) {
  const std::vector<int64_t> rows = first_rows(problem, port, problem.batches + 1);
  std::vector<int64_t> lengths;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (rows[batch + 1] < rows[batch]) {
      reject(17, name_of(port),
             fmt::format("offset[{}] is below offset[{}], and no lengths are given", batch + 1, batch));
    }
    lengths.push_back(std::min(rows[batch + 1] - rows[batch], maximum));
  }
  return lengths;
}

// Rule 39.
std::vector<int64_t> differences(std::vector<int64_t> sums, Port port) {
  if (sums.front() != 0) reject(39, name_of(port), fmt::format("it starts at {}, not 0", sums.front()));
  if (!std::ranges::is_sorted(sums)) reject(39, name_of(port), "its sums decrease");
  std::adjacent_difference(sums.begin(), sums.end(), sums.begin());
  sums.erase(sums.begin());
  return sums;
}

// Empty if the side has neither a length tensor nor a ragged tensor.
std::vector<int64_t> side_lengths(const Problem& problem, Port length_port, int64_t maximum) {
  const Graph& graph = problem.graph();
  if (const auto port = graph.lengths_in_use(length_port)) {
    std::vector<int64_t> lengths = integers_of(problem.spec, *graph.find(*port), name_of(*port));
    if (port != length_port) lengths = differences(std::move(lengths), *port);
    for (const int64_t length : lengths) {
      if (length < 0 || length > maximum)
        reject(6, name_of(*port), fmt::format("{} is outside [0, {}]", length, maximum));
    }
    return lengths;
  }
  std::vector<int64_t> lengths;
  for (const Port port : all_ports()) {
    if (!graph.has(port) || length_port_of(port) != length_port || !graph.find(port)->ragged_offset) continue;
    std::vector<int64_t> implied = lengths_from_offsets(problem, port, maximum);
    if (!lengths.empty() && implied != lengths) {
      reject(17, name_of(port), "its offsets imply other lengths than those of the tensors beside it");
    }
    lengths = std::move(implied);
  }
  return lengths;
}

Layout strided_layout(const Tensor& tensor, Storage storage, std::vector<int64_t> lengths) {
  Layout layout{.uid = tensor.uid, .type = tensor.type, .storage = storage, .shape = shape_of(tensor)};
  std::copy_backward(tensor.strides.begin(), tensor.strides.end(), layout.strides.end());
  layout.lengths = std::move(lengths);
  layout.has_free_pad_rows = tensor.has_free_pad_rows;
  return layout;
}

Layout ragged_layout(const Problem& problem, Port port, const std::vector<int64_t>& lengths) {
  const std::string_view field = name_of(port);
  Layout layout = strided_layout(*problem.graph().find(port), Storage::Ragged, lengths);
  layout.strides[0] = 0;
  const std::vector<int64_t> rows = first_rows(problem, port, problem.batches);

  std::vector<std::pair<int64_t, int64_t>> owners;  // first row and batch
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    layout.origins.push_back(rows[batch] * layout.strides[2]);
    if (lengths[batch] > 0) owners.emplace_back(rows[batch], batch);
  }
  std::sort(owners.begin(), owners.end());
  int64_t end_row = 0;
  for (const auto& [first, batch] : owners) {
    if (first < end_row) reject(21, field, fmt::format("batch {} shares row {} with another", batch, first));
    end_row = first + lengths[batch];
  }
  const int64_t spare_rows = std::min<int64_t>(problem.tensor(port).spare_rows, SparseBuffer::kMaxSize);
  if (end_row + spare_rows == 0) return layout;

  const Index4 extents{1, layout.shape[1], end_row, layout.shape[3]};
  layout.span = span_of({1, extents[1], end_row + spare_rows, extents[3]}, layout.strides, layout.type, field);
  if (end_row > 0 && has_aliasing(extents, layout.strides)) {
    reject(21, field,
           fmt::format("strides [{}] make elements of its {} rows alias",
                       fmt::join(problem.graph().find(port)->strides, ","), end_row));
  }
  return layout;
}

Layout page_table_layout(const Problem& problem, Port port, int64_t page_size) {
  const Tensor& table = *problem.graph().find(port);
  if (!table.ragged_offset) return dense_layout(table, name_of(port));

  std::vector<int64_t> used;
  used.reserve(problem.keys.size());
  for (const int64_t keys : problem.keys) used.push_back(divide_up(keys, page_size));
  Layout layout = ragged_layout(problem, port, used);
  const int64_t listed = std::ssize(integers_of(problem.spec, table, name_of(port)));
  if (listed < layout.span)
    throw InputError(fmt::format("{}: {} values, but its offsets reach {}", name_of(port), listed, layout.span));
  layout.span = listed;
  return layout;
}

Layout paged_layout(const Problem& problem, Port port, Port table_port) {
  const Tensor& container = *problem.graph().find(port);
  Layout layout = strided_layout(container, Storage::Paged, problem.keys);
  layout.span = span_of(layout.shape, layout.strides, layout.type, name_of(port));
  layout.page_size = container.dims[2];
  layout.shape[0] = problem.batches;
  layout.shape[2] = problem.max_keys;

  const Layout& table = problem.layout(table_port);
  const std::vector<int64_t>& entries = integers_of(problem.spec, problem.tensor(table_port), name_of(table_port));
  layout.pages.resize(problem.batches);
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    for (int64_t entry = 0; entry < divide_up(problem.keys[batch], layout.page_size); ++entry) {
      const bool packed = table.storage == Storage::Ragged;
      const int64_t page = entries[packed ? table.row_offset(batch, 0, entry) : batch * table.shape[2] + entry];
      if (page < 0 || page >= container.dims[0]) {
        reject(23, name_of(table_port),
               fmt::format("entry {} of batch {} is {}, outside [0, {})", entry, batch, page, container.dims[0]));
      }
      layout.pages[batch].push_back(page);
    }
  }
  return layout;
}

Layout unpaged_layout(const Problem& problem, Port port, const std::vector<int64_t>& lengths) {
  const Tensor& tensor = *problem.graph().find(port);
  if (tensor.ragged_offset) return ragged_layout(problem, port, lengths);
  Layout layout = dense_layout(tensor, name_of(port));
  layout.lengths = lengths;
  if (role_of(port, problem.graph().direction) == Role::Output && has_aliasing(layout.shape, layout.strides)) {
    throw Unsupported(fmt::format("{}: strides [{}] interleave its elements, which attest cannot judge", name_of(port),
                                  fmt::join(tensor.strides, ",")));
  }
  return layout;
}

// Rule 36. Its rows are blocks of the operand's, whose lengths and pages it follows.
Layout descale_layout(const Problem& problem, Port port) {
  const Blocks blocks = blocks_of(problem, port);
  const Layout& operand = problem.layout(*facts_of(port).serves);
  Layout layout = dense_layout(problem.tensor(port), name_of(port));
  layout.block = blocks.extents;
  if (blocks.is_paged) {
    layout.storage = Storage::Paged;
    layout.page_size = layout.shape[2];
    layout.pages = operand.pages;
    layout.shape[0] = problem.batches;
    layout.shape[2] = divide_up(problem.max_keys, layout.block[2]);
  }
  if (blocks.is_paged || (layout.shape[0] == problem.batches && layout.shape[2] > 1)) {
    for (const int64_t rows : operand.lengths) layout.lengths.push_back(divide_up(rows, layout.block[2]));
  }
  return layout;
}

// Rule 37. A buffer reaches as far as the last of the tensors in it.
void place_views(Problem& problem) {
  std::map<Uid, int64_t> spans;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    Layout& layout = *problem.layouts[static_cast<size_t>(port)];
    if (const auto& alias = problem.tensor(port).alias) {
      layout.uid = alias->of;
      layout.start = alias->byte_offset / size_of(layout.type);
    }
    const int64_t end = within_limit(static_cast<Wide>(layout.start) + layout.span, layout.type, name_of(port));
    spans[layout.uid] = std::max(spans[layout.uid], layout.span > 0 ? end : 0);
  }
  for (std::optional<Layout>& layout : problem.layouts) {
    if (layout) layout->span = spans.at(layout->uid);
  }
}

// Rule 26.
void check_start_offsets(const Case& spec) {
  for (const auto& [uid, offset] : spec.placement.start_offsets) {
    const Tensor* tensor = spec.graph.find(uid);
    if (tensor == nullptr || offset % tensor->alignment == 0) continue;
    reject(26, fmt::format("tensor {}", uid),
           fmt::format("it starts {} bytes past a line, but declares an alignment of {}", offset, tensor->alignment));
  }
}

}  // namespace

Layout dense_layout(const Tensor& tensor, std::string_view field) {
  Layout layout = strided_layout(tensor, Storage::Dense, {});
  for (size_t axis = 0; axis < 4; ++axis) {
    if (layout.shape[axis] == 1) layout.strides[axis] = 0;
  }
  layout.span = span_of(layout.shape, layout.strides, layout.type, field);
  return layout;
}

void resolve_geometry(Problem& problem) {
  const std::vector<int64_t> queries = side_lengths(problem, Port::SeqLenQ, problem.max_queries);
  const std::vector<int64_t> keys = side_lengths(problem, Port::SeqLenKv, problem.max_keys);
  problem.queries = queries.empty() ? std::vector(problem.batches, problem.max_queries) : queries;
  problem.keys = keys.empty() ? std::vector(problem.batches, problem.max_keys) : keys;

  const std::vector<int64_t> unbound;
  const auto slot = [&](Port port) -> std::optional<Layout>& { return problem.layouts[static_cast<size_t>(port)]; };
  for (const Port port : all_ports()) {
    if (!problem.has(port) || slot(port)) continue;
    if (const auto table = problem.graph().page_table_of(port)) {
      slot(*table) = page_table_layout(problem, *table, problem.graph().find(port)->dims[2]);
      slot(port) = paged_layout(problem, port, *table);
    } else if (facts_of(port).elements == Elements::Descale) {
      slot(port) = descale_layout(problem, port);
    } else {
      const auto side = length_port_of(port);
      slot(port) = unpaged_layout(problem, port, !side ? unbound : side == Port::SeqLenQ ? queries : keys);
    }
  }
  if (std::ranges::any_of(problem.graph().tensors, [](const Tensor& each) { return each.alias.has_value(); }))
    place_views(problem);
  check_start_offsets(problem.spec);
  for (const Port port : {Port::Seed, Port::Offset}) {
    if (problem.has(port) && problem.spec.integers.contains(problem.layout(port).uid)) {
      integers_of(problem.spec, problem.tensor(port), name_of(port));
    }
  }
}

}  // namespace attest
