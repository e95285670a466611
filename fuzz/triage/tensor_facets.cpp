#include "attest/fuzz/triage/tensor_facets.hpp"

#include <algorithm>
#include <ranges>

#include "attest/reference/graph_rules.hpp"

namespace attest {
namespace {

using Style = Facet::Style;

constexpr int64_t kLine = int64_t{1} << 32;

struct View {
  const Problem& problem;
  const Layout& layout;
  const Tensor& tensor;

  int64_t bytes(int64_t elements) const { return elements * size_of(layout.type); }
  // Kernels use the stride even of an axis of one element, which the layout has dropped.
  int64_t written_stride(size_t axis) const {
    return tensor.strides.size() == 4 ? tensor.strides[axis] : layout.strides[axis];
  }
  int64_t rows() const { return layout.storage == Storage::Paged ? layout.page_size : layout.shape[2]; }
  int64_t head_offset() const { return bytes((layout.shape[1] - 1) * layout.strides[1]); }

  // In bytes, of each batch, sequence or page.
  std::vector<int64_t> starts() const {
    std::vector<int64_t> all;
    for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
      if (layout.storage != Storage::Paged) {
        all.push_back(bytes(layout.row_offset(batch, 0, 0)));
        continue;
      }
      for (const int64_t page : layout.pages[batch]) all.push_back(bytes(page * layout.strides[0]));
    }
    return all;
  }
};

double batch_offset(const View& view) {
  const std::vector<int64_t> starts = view.starts();
  return starts.empty() ? 0 : static_cast<double>(std::ranges::max(starts));
}

double page_number(const View& view) {
  int64_t last = 0;
  for (const std::vector<int64_t>& pages : view.layout.pages) {
    for (const int64_t page : pages) last = std::max(last, page);
  }
  return static_cast<double>(last);
}

// A launcher may pack the cache for its kernel, in pages of at least this size.
double page_offset(const View& view) {
  const int64_t page = std::max(view.layout.shape[1] * view.rows() * view.layout.shape[3], view.layout.strides[0]);
  return page_number(view) * static_cast<double>(view.bytes(page));
}

double row_alignment(const View& view) {
  auto bits = static_cast<uint64_t>(view.tensor.alignment);
  for (size_t axis = 0; axis < 3; ++axis) bits |= static_cast<uint64_t>(view.bytes(view.layout.strides[axis]));
  return static_cast<double>(bits & -bits);
}

double stride_alignment(const View& view) {
  const auto bits =
      static_cast<uint64_t>(view.bytes(view.written_stride(0) | view.written_stride(1) | view.written_stride(2)));
  return bits == 0 ? kAbsent : static_cast<double>(bits & -bits);
}

double largest_stride(const View& view) {
  return static_cast<double>(std::max({view.written_stride(0), view.written_stride(1), view.written_stride(2)}));
}

// Whether a 4 GiB line of the address space may lie between the start of a batch and that of one of its heads.
double has_line_among_heads(const View& view) {
  return std::ranges::any_of(view.starts(), [&](int64_t start) { return start % kLine + view.head_offset() >= kLine; });
}

double has_pad_rows(const View& view) {
  return view.layout.storage == Storage::Dense &&
         std::ranges::any_of(view.layout.lengths, [&](int64_t rows) { return rows < view.layout.shape[2]; });
}

double has_outer_rows(const View& view) {
  const auto is_inside = [&](size_t axis) {
    return view.layout.shape[axis] > 1 && view.written_stride(axis) <= view.written_stride(2);
  };
  return is_inside(1) || (view.layout.storage == Storage::Dense && is_inside(0));
}

double offset_bits(const View& view) {
  const std::optional<Uid>& offsets = view.tensor.ragged_offset;
  return offsets ? 8 * size_of(view.problem.graph().find(*offsets)->type) : kAbsent;
}

struct Property {
  std::string_view name;
  double (*of)(const View&);
  Style style = Style::Number;
  std::vector<std::string> words{style == Style::Flag ? std::vector<std::string>{"no", "yes"}
                                                      : std::vector<std::string>{"none"}};
};

const std::vector<Property>& properties() {
  using V = const View&;
  static const std::vector<Property> kProperties{
      {"type", [](V v) -> double { return static_cast<int>(v.layout.type); }, Style::Word, data_type_names()},
      {"storage",
       [](V v) -> double { return static_cast<int>(v.layout.storage); },
       Style::Word,
       {"dense", "ragged", "paged"}},
      {"heads", [](V v) -> double { return v.layout.shape[1]; }},
      {"rows", [](V v) -> double { return v.layout.shape[2]; }},
      {"columns", [](V v) -> double { return v.layout.shape[3]; }},
      {"elements", [](V v) -> double { return v.layout.span; }},
      {"bytes", [](V v) -> double { return v.layout.bytes(); }},
      {"batch_stride", [](V v) -> double { return v.layout.storage == Storage::Ragged ? 0 : v.layout.strides[0]; }},
      {"batch_stride_bytes",
       [](V v) -> double { return v.layout.storage == Storage::Ragged ? 0 : v.bytes(v.layout.strides[0]); }},
      {"head_stride", [](V v) -> double { return v.layout.strides[1]; }},
      {"row_stride", [](V v) -> double { return v.written_stride(2); }},
      {"row_stride_bytes", [](V v) -> double { return v.bytes(v.written_stride(2)); }},
      {"column_stride", [](V v) -> double { return v.layout.strides[3]; }},
      {"batch_offset", batch_offset},
      {"page_offset", page_offset},
      {"head_offset", [](V v) -> double { return v.head_offset(); }},
      {"row_offset", [](V v) -> double { return v.bytes((v.rows() - 1) * v.layout.strides[2]); }},
      {"row_alignment", row_alignment},
      {"stride_alignment", stride_alignment},
      {"largest_stride", largest_stride},
      {"offset_bits", offset_bits},
      {"line_among_heads", has_line_among_heads, Style::Flag},
      {"spare_rows", [](V v) -> double { return v.tensor.spare_rows; }},
      {"page_number", page_number},
      {"pad_rows", has_pad_rows, Style::Flag},
      {"outer_rows", has_outer_rows, Style::Flag},
      {"short_rows", [](V v) -> double { return v.written_stride(2) < v.layout.shape[3] && v.layout.strides[3] == 1; },
       Style::Flag},
  };
  return kProperties;
}

std::optional<std::vector<Port>> ports_named(std::string_view names) {
  std::vector<Port> ports;
  for (const auto part : std::views::split(names, ',')) {
    const std::string_view name(part.begin(), part.end());
    const size_t before = ports.size();
    for (const Port port : all_ports()) {
      if (name == name_of(port) || (name == "any" && length_port_of(port))) ports.push_back(port);
    }
    if (ports.size() == before) return std::nullopt;
  }
  return ports.empty() ? std::nullopt : std::optional(ports);
}

}  // namespace

std::optional<Facet> tensor_facet(const std::string& key) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) return std::nullopt;
  const auto property = std::ranges::find(properties(), std::string_view(key).substr(dot + 1), &Property::name);
  auto ports = ports_named(std::string_view(key).substr(0, dot));
  if (property == properties().end() || !ports) return std::nullopt;
  const auto values = [of = property->of, ports = *std::move(ports)](const Problem& problem) {
    std::vector<double> all;
    for (const Port port : ports) {
      if (problem.has(port)) all.push_back(of({problem, problem.layout(port), problem.tensor(port)}));
    }
    return all;
  };
  return Facet{key, "", property->style, property->words, values};
}

std::vector<std::string> data_type_names() {
  std::vector<std::string> names;
  names.reserve(kDataTypeCount);
  for (int type = 0; type < kDataTypeCount; ++type) {
    names.emplace_back(name_of(static_cast<DataType>(type)));
  }
  return names;
}

}  // namespace attest
