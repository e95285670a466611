#include "attest/reference/shape_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace attest {

std::string describe(const Problem& problem) {
  const auto pair = [](int64_t first, int64_t second) {
    return first == second ? fmt::format("{}", first) : fmt::format("{}/{}", first, second);
  };
  const auto lengths = [](const std::vector<int64_t>& live, int64_t maximum) {
    const bool all_full = std::count(live.begin(), live.end(), maximum) == std::ssize(live);
    return all_full || live.size() > 8 ? fmt::format("{}", maximum)
                                       : fmt::format("{}[{}]", maximum, fmt::join(live, ","));
  };
  return fmt::format("{} {}B={} H={} Sq={} Skv={} D={}, {}", name_of(problem.layout(Port::Q).type),
                     problem.is_backward() ? "backward " : "", problem.batches, pair(problem.q_heads, problem.k_heads),
                     lengths(problem.queries, problem.max_queries), lengths(problem.keys, problem.max_keys),
                     pair(problem.qk_dim, problem.v_dim), describe(problem.band));
}

}  // namespace attest
