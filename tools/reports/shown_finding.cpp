#include "shown_finding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "escape.hpp"

namespace attest::reports {
namespace {

constexpr size_t kMaxKernels = 3;

}  // namespace

std::string title_of(const ShownFinding& shown) {
  const size_t others = std::max<size_t>(shown.kernels.size(), 1) - 1;
  return fmt::format("{} in {}{}", name_of(shown.finding.kind), shown.finding.kernel,
                     others > 0 ? " and " + counted(static_cast<int64_t>(others), "more kernel") : "");
}

std::string describe(const Venue& venue) {
  const Target& target = venue.target;
  const std::string engine =
      venue.library.empty() ? target.engine : fmt::format("{} ({})", target.engine, venue.library);
  if (venue.computes_outputs) return engine + ", which computes its own outputs";
  const char* executor = target.exact_mfma ? " (the executor, with exact MFMA)" : " (the executor)";
  return fmt::format("{} for {} on {}{}", engine, target.arch, target.device, venue.is_executor() ? executor : "");
}

std::vector<std::pair<std::string, std::string>> facts_of(const ShownFinding& shown) {
  std::vector<std::pair<std::string, std::string>> facts;
  if (!shown.finding.source.empty()) facts.emplace_back("source", shown.finding.source);
  if (!shown.id.empty()) facts.emplace_back("cause", shown.id);
  if (!shown.trigger.empty()) facts.emplace_back("trigger", shown.trigger);
  if (shown.kernels.size() > 1) {
    const auto first = std::span(shown.kernels).first(std::min(shown.kernels.size(), kMaxKernels));
    facts.emplace_back("kernels",
                       fmt::format("{}{}", fmt::join(first, ", "), shown.kernels.size() > kMaxKernels ? ", ..." : ""));
  }
  if (shown.instructions > 1)
    facts.emplace_back("instructions", fmt::format("this and {} more", shown.instructions - 1));
  if (!shown.shape.empty()) facts.emplace_back("case", shown.shape);
  if (!shown.note.empty()) facts.emplace_back("note", shown.note);
  return facts;
}

}  // namespace attest::reports
