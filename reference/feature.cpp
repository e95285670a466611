#include "attest/reference/feature.hpp"

#include "attest/reference/problem.hpp"
#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"backward",         "padded",        "ragged-q",      "ragged-kv", "paged",        "packed-table", "gqa",
     "unequal-kv-heads", "causal",        "right-bound",   "window",    "bottom-right", "stats",        "max-sum-exp",
     "scale-tensor",     "bias",          "alibi",         "sink",      "softcap",      "block-mask",   "dropout-mask",
     "dropout-philox",   "rng-dump",      "descale",       "scale-s",   "scale-o",      "amax",         "bias-gradient",
     "sink-gradient",    "deterministic", "block-descale", "view",      "first-keys",   "cu-seq-len"});
static_assert(kNames.size() == static_cast<size_t>(Feature::CuSeqLen) + 1);

constexpr auto kAllFeatures = enum_values<Feature, kNames.size()>();

Features features_of_tensors(const Problem& problem) {
  Features features;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const Layout& layout = problem.layout(port);
    const auto side = length_port_of(port);
    if (const auto feature = facts_of(port).feature) features.set(*feature);
    if (problem.tensor(port).alias) features.set(Feature::View);
    if (facts_of(port).elements == Elements::Descale) {
      if (problem.has_block_descale(*facts_of(port).serves)) features.set(Feature::BlockDescale);
      continue;
    }
    if (layout.storage == Storage::Ragged) {
      features.set(!side ? Feature::PackedTable : side == Port::SeqLenQ ? Feature::RaggedQ : Feature::RaggedKv);
    }
    // Paging needs lengths, so a dense Q beside it is not a feature of its own.
    const bool paged = problem.has(Port::PageTableK) || problem.has(Port::PageTableV);
    if (layout.storage == Storage::Dense && !layout.lengths.empty() && !paged) features.set(Feature::Padded);
  }
  return features;
}

}  // namespace

Features Features::all() { return Features((uint64_t{1} << kNames.size()) - 1); }

std::span<const Feature> all_features() { return kAllFeatures; }
std::string_view name_of(Feature feature) { return kNames.at(static_cast<size_t>(feature)); }
std::optional<Feature> feature_named(std::string_view name) { return enum_named<Feature>(kNames, name); }

Features features_of(const Problem& problem) {
  Features features = features_of_tensors(problem);
  const Band& band = problem.band;
  features.set(Feature::Backward, problem.is_backward());
  features.set(Feature::Gqa, problem.k_heads != problem.q_heads || problem.v_heads != problem.q_heads);
  features.set(Feature::UnequalKvHeads, problem.k_heads != problem.v_heads);
  features.set(Feature::Causal, band.right == 0);
  features.set(Feature::RightBound, band.right > 0);
  features.set(Feature::Window, band.left.has_value());
  features.set(Feature::FirstKeys, band.first_keys > 0);
  features.set(Feature::BottomRight, !band.is_open() && band.diagonal == Diagonal::BottomRight);
  features.set(Feature::Stats, !problem.is_backward() && problem.has(Port::Stats));
  features.set(Feature::Alibi, problem.attributes().alibi_mask);
  features.set(Feature::Softcap, problem.attributes().softcap.has_value());
  features.set(Feature::DropoutMask, problem.dropout == Dropout::Mask);
  features.set(Feature::DropoutPhilox, problem.dropout == Dropout::Philox);
  features.set(Feature::Deterministic, problem.attributes().deterministic);
  return features;
}

}  // namespace attest
