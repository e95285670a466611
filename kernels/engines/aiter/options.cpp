#include "attest/kernels/engines/aiter/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "attest/reference/support/error.hpp"

namespace attest::aiter {
namespace {

const OptionSpec kRounding{"rounding", {"rtna", "rtne", "rtz"}, "how kernels that come in variants round to bf16"};
const OptionSpec kChip{"chip", {"mi300", "mi308"}, "which copy of gfx942's forward kernels runs"};
const OptionSpec kAtomics{"atomics", {"auto", "a32", "a16"}, "whether dQ is summed in fp32 or in its own type"};

const OptionSpec kEntry{"entry",
                        {"plain", "persistent", "round-robin", "prefill", "v4"},
                        "which entry point is called, where several serve the graph"};
const OptionSpec kPrecision{"precision", {"high", "normal", "ultra"}, "how exactly a quantised paged kernel computes"};
const OptionSpec kSplits{"splits", {"auto", "none"}, "whether kernels that can split the keys do"};

constexpr std::array kPrecisions{Precision::High, Precision::Normal, Precision::Ultra};
// In the order of kRounding's values.
constexpr std::array kConversions{Conversion::NearestAway, Conversion::NearestEven, Conversion::TowardZero};

size_t choice(const Problem& problem, const OptionSpec& option) {
  const std::string value = option_value(problem, option);
  const auto found = std::find(option.values.begin(), option.values.end(), value);
  if (found != option.values.end()) return found - option.values.begin();
  std::string known;
  for (const std::string& each : option.values) known += (known.empty() ? "" : ", ") + each;
  throw InputError(fmt::format("option {}: '{}' is not one of {}", option.name, value, known));
}

}  // namespace

std::vector<OptionSpec> option_specs() { return {kRounding, kChip, kAtomics, kEntry, kPrecision, kSplits}; }

Settings settings_of(const Problem& problem) {
  const size_t atomics = choice(problem, kAtomics);
  return {kConversions[choice(problem, kRounding)],
          choice(problem, kChip) == 1,
          atomics == 0 ? std::nullopt : std::optional(atomics == 1),
          static_cast<Entry>(choice(problem, kEntry)),
          kPrecisions[choice(problem, kPrecision)],
          choice(problem, kSplits) == 0};
}

Options::value_type rounding_option(Conversion conversion) {
  const auto position = std::find(kConversions.begin(), kConversions.end(), conversion) - kConversions.begin();
  return {kRounding.name, kRounding.values.at(position)};
}

Options::value_type chip_option(bool mi308) { return {kChip.name, kChip.values[mi308 ? 1 : 0]}; }

Options::value_type atomics_option(bool fp32) { return {kAtomics.name, kAtomics.values[fp32 ? 1 : 2]}; }

Options::value_type entry_option(Entry entry) { return {kEntry.name, kEntry.values.at(static_cast<size_t>(entry))}; }

Options::value_type precision_option(Precision precision) {
  return {kPrecision.name, kPrecision.values.at(std::ranges::find(kPrecisions, precision) - kPrecisions.begin())};
}

Rounding rounding_of(Conversion conversion) {
  if (conversion == Conversion::NearestAway) return Rounding::NearestAway;
  return conversion == Conversion::TowardZero ? Rounding::TowardZero : Rounding::NearestEven;
}

}  // namespace attest::aiter
