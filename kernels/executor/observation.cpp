#include "attest/kernels/executor/observation.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace attest::executor {

std::vector<Diagnostic> distil(std::vector<Observation> observations) {
  std::vector<std::tuple<int64_t, uint64_t, size_t>> ranks;
  ranks.reserve(observations.size());
  for (const auto& [order, found] : observations) {
    ranks.emplace_back(found.margin.value_or(INT64_MAX), order, ranks.size());
  }
  std::ranges::sort(ranks);
  std::vector<Diagnostic> diagnostics;
  std::set<std::tuple<uint64_t, Verdict, FaultKind>> seen;
  for (const auto& [margin, order, position] : ranks) {
    Diagnostic& found = observations[position].diagnostic;
    if (seen.emplace(*found.address, found.verdict, found.kind).second) diagnostics.push_back(std::move(found));
  }
  return diagnostics;
}

}  // namespace attest::executor
