// The axes of a space file. Their meaning is frozen: a record names its requests by them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "attest/fuzz/routing/requests/space.hpp"
#include "attest/reference/cases/encoding_json.hpp"

namespace attest::routing {
namespace {

using Edit = std::function<void(Blueprint&)>;

// Small enough that no product of extents overflows.
constexpr int64_t kMaxBatch = 1 << 17;
constexpr int64_t kMaxHeads = 1 << 10;
constexpr int64_t kMaxLength = int64_t{1} << 24;
constexpr int64_t kMaxHeadSize = 1 << 10;
constexpr int64_t kMaxPages = 1 << 20;

// N stands for [N, N].
std::pair<int64_t, int64_t> read_pair(const JsonField& field, int64_t most) {
  if (!field.is_array()) return {field.integer(1, most), field.integer(1, most)};
  const std::vector<JsonField> items = field.items();
  if (items.size() != 2) field.fail("expected a number or a pair of numbers");
  return {items[0].integer(1, most), items[1].integer(1, most)};
}

size_t read_choice(const JsonField& field, std::initializer_list<std::string_view> names) {
  const auto* found = std::find(names.begin(), names.end(), field.string());
  if (found == names.end()) field.fail(fmt::format("\"{}\" is not one of {}", field.string(), fmt::join(names, ", ")));
  return found - names.begin();
}

Edit read_batch(const JsonField& field) {
  return [batches = field.integer(1, kMaxBatch)](Blueprint& made) { made.batches = batches; };
}

Edit read_heads(const JsonField& field) {
  return [heads = read_pair(field, kMaxHeads)](Blueprint& made) {
    made.q_heads = heads.first;
    made.k_heads = made.v_heads = heads.second;
  };
}

Edit read_lengths(const JsonField& field) {
  return [pair = read_pair(field, kMaxLength)](Blueprint& made) { std::tie(made.max_queries, made.max_keys) = pair; };
}

Edit read_head_size(const JsonField& field) {
  return [pair = read_pair(field, kMaxHeadSize)](Blueprint& made) { std::tie(made.qk_dim, made.v_dim) = pair; };
}

Edit read_type(const JsonField& field) {
  const auto type = data_type_named(field.string());
  if (!type || !(is_float(*type) || is_quantised(*type)))
    field.fail(fmt::format("\"{}\" is not a floating type or int8", field.string()));
  return [type = *type](Blueprint& made) {
    made.type = type;
    if (!is_quantised(type)) return;
    made.output_type = DataType::BFloat16;
    made.features.set(Feature::Descale);
  };
}

// Where two strides are equal, a launcher can take one for the other and nothing changes. With gaps, none are.
Edit read_layout(const JsonField& field) {
  constexpr int64_t kStep = 16;  // elements, which keep every type aligned
  const size_t choice = read_choice(field, {"bhsd", "bshd", "sbhd", "gaps"});
  const bool has_gaps = choice == 3;
  return [has_gaps, order = has_gaps ? AxisOrder::BSHD : static_cast<AxisOrder>(choice)](Blueprint& made) {
    int64_t gap = 0;
    for (const Port port : {Port::Q, Port::K, Port::V, Port::O, Port::DO, Port::DQ, Port::DK, Port::DV}) {
      gap += has_gaps ? kStep : 0;
      made.arrangements[port] = {order, {gap, gap, gap, 0}};
    }
    if (has_gaps) std::tie(made.q_packing.gap, made.kv_packing.gap) = std::pair(3, 5);
  };
}

Edit read_descales(const JsonField& field) {
  return [per_head = read_choice(field, {"scalar", "per-head"}) == 1](Blueprint& made) {
    made.per_head_descale = per_head;
  };
}

Edit read_encodings_axis(const JsonField& field) {
  return [encodings = read_encodings(field)](Blueprint& made) {
    made.encodings = encodings;
    made.features.set(Feature::Descale);
  };
}

// The first sequence is full, and the others shorter by turns.
std::vector<int64_t> uneven_lengths(int64_t batches, int64_t longest, int64_t step) {
  std::vector<int64_t> lengths(batches);
  for (int64_t batch = 0; batch < batches; ++batch) lengths[batch] = longest - longest * (batch * step % 8) / 8;
  return lengths;
}

Edit read_storage(const JsonField& field) {
  using enum Feature;
  constexpr std::array<Features, 5> kFeatures{{{}, {Padded}, {RaggedQ, RaggedKv}, {Paged}, {RaggedQ, Paged}}};
  const Features features = kFeatures[read_choice(field, {"dense", "padded", "ragged", "paged", "ragged-paged"})];
  return [features](Blueprint& made) {
    if (features.empty()) return;
    made.features = made.features | features;
    made.queries = uneven_lengths(made.batches, made.max_queries, 3);
    made.keys = uneven_lengths(made.batches, made.max_keys, 2);
    made.attributes.padding_mask = true;
    if (features.has(RaggedQ)) made.arrangements[Port::Stats].order = AxisOrder::BHSD;
  };
}

Edit read_page_size(const JsonField& field) {
  return [size = field.integer(1, kMaxLength)](Blueprint& made) { made.k_paging = made.v_paging = Paging{size}; };
}

Edit read_flag(const JsonField& field) {
  return [flag = read_choice(field, {"none", "causal_mask", "causal_mask_bottom_right"})](Blueprint& made) {
    made.attributes.causal_mask = flag == 1;
    made.attributes.causal_mask_bottom_right = flag == 2;
  };
}

Edit read_alignment(const JsonField& field) {
  const auto diagonal = static_cast<Diagonal>(read_choice(field, {"top-left", "bottom-right"}));
  return [diagonal](Blueprint& made) { made.attributes.diagonal_alignment = diagonal; };
}

template <std::optional<int64_t> Attributes::* kBound>
Edit read_bound(const JsonField& field) {
  const auto bound = field.is_null() ? std::nullopt : std::optional(field.integer(-1, INT64_MAX));
  return [bound](Blueprint& made) { made.attributes.*kBound = bound; };
}

Edit read_scale(const JsonField& field) {
  const auto scale = field.is_null() ? std::nullopt : std::optional(static_cast<float>(field.number()));
  if (scale && !std::isfinite(*scale)) field.fail("not finite");
  return [scale](Blueprint& made) { made.attributes.scale = scale; };
}

Edit read_features(const JsonField& field) {
  using enum Feature;
  Features features;
  for (const JsonField& item : field.items()) {
    const auto feature = feature_named(item.string());
    if (!feature) item.fail(fmt::format("no feature is named \"{}\"", item.string()));
    if (kFeaturesOfOtherAxes.has(*feature)) item.fail(fmt::format("\"{}\" is set by another axis", item.string()));
    features.set(*feature);
  }
  return [features](Blueprint& made) {
    made.features = made.features | features;
    made.attributes.alibi_mask = features.has(Alibi);
    made.attributes.deterministic = features.has(Deterministic);
    if (features.has(Softcap)) made.attributes.softcap = 4.0F;
    // Libraries of latent attention keep the statistics by token, as they keep O.
    if (features.has(View)) made.arrangements[Port::Stats] = {AxisOrder::BSHD};
  };
}

Edit read_bias(const JsonField& field) {
  return [is_shared = read_choice(field, {"full", "shared"}) == 1](Blueprint& made) {
    made.bias_broadcast = {is_shared, is_shared};
    if (is_shared && !is_fp8(made.type)) made.bias_type = made.type;
  };
}

struct AxisReader {
  std::string_view key;
  Edit (*read)(const JsonField&);
};

constexpr auto kReaders = std::to_array<AxisReader>({{"batch", read_batch},
                                                     {"heads", read_heads},
                                                     {"lengths", read_lengths},
                                                     {"head_size", read_head_size},
                                                     {"type", read_type},
                                                     {"layout", read_layout},
                                                     {"storage", read_storage},
                                                     {"page_size", read_page_size},
                                                     {"flag", read_flag},
                                                     {"alignment", read_alignment},
                                                     {"left_bound", read_bound<&Attributes::left_bound>},
                                                     {"right_bound", read_bound<&Attributes::right_bound>},
                                                     {"scale", read_scale},
                                                     {"features", read_features},
                                                     {"bias", read_bias},
                                                     {"descales", read_descales},
                                                     {"encodings", read_encodings_axis}});

Axis read_axis(std::string_view key, const JsonField& field, const std::function<Edit(const JsonField&)>& read) {
  Axis axis;
  for (const JsonField& item : field.items()) {
    std::string value = compact_json(item.raw());
    std::erase_if(value, [](char letter) { return letter == '"' || letter == '[' || letter == ']'; });
    axis.push_back({fmt::format("{}={}", key, value), read(item)});
  }
  if (axis.empty()) field.fail("the list is empty");
  return axis;
}

// A page table is listed in full in every request that has one.
void check_page_tables(const JsonField& block, const std::vector<Axis>& axes) {
  int64_t batches = 2;
  int64_t keys = 1;
  int64_t page_size = block.find("page_size") ? kMaxLength : Paging{}.page_size;
  bool paged = false;
  for (const Axis& axis : axes) {
    for (const AxisValue& value : axis) {
      Blueprint made{.k_paging = Paging{kMaxLength}};
      value.apply(made);
      batches = std::max(batches, made.batches);
      keys = std::max(keys, made.max_keys);
      page_size = std::min(page_size, made.k_paging->page_size);
      paged = paged || made.features.has(Feature::Paged);
    }
  }
  if (paged && batches * (keys / page_size) > kMaxPages) {
    block.fail(fmt::format("a page table would have over {} entries", kMaxPages));
  }
}

}  // namespace

std::vector<Axis> read_axes(const JsonField& block) {
  block.allow_only({"batch", "heads", "lengths", "head_size", "type", "layout", "storage", "page_size", "flag",
                    "alignment", "left_bound", "right_bound", "scale", "features", "bias", "descales", "encodings",
                    "options"});
  std::vector<Axis> axes;
  for (const auto& [key, read] : kReaders) {
    if (const auto field = block.find(key)) axes.push_back(read_axis(key, *field, read));
  }
  if (const auto options = block.find("options")) {
    for (const auto& option : options->members()) {
      axes.push_back(read_axis(option.first, option.second, [&](const JsonField& item) -> Edit {
        return [name = option.first, value = item.string()](Blueprint& made) { made.options[name] = value; };
      }));
    }
  }
  check_page_tables(block, axes);
  return axes;
}

}  // namespace attest::routing
