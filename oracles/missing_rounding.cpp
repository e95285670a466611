#include "attest/oracles/missing_rounding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace attest {
namespace {

struct Candidate {
  Numerics numerics;
  std::string declaration;
  std::string_view meaning;
};

std::vector<Candidate> candidates_for(const Problem& problem, const Numerics& declared) {
  const DataType input = problem.layout(Port::Q).type;
  const DataType narrow = is_quantised(input) ? problem.layout(Port::O).type : input;
  std::vector<Candidate> all;
  const auto add = [&](std::string declaration, std::string_view meaning) -> Numerics& {
    return all.emplace_back(Candidate{declared, std::move(declaration), meaning}).numerics;
  };
  add("flushes_subnormals", "results below 2^-126 become 0").flushes_subnormals = true;
  add("rounding = toward-zero", "conversions truncate").rounding = Rounding::TowardZero;
  if (!is_quantised(declared.weights) && is_float(input)) {
    add(fmt::format("weights = {}", name_of(input)), "the weights are rounded for the second product").weights = input;
  }
  for (const OptionalRounding& each : kOptionalRoundings) {
    const bool quantises = each.type == &Numerics::quantised_query;
    const DataType type = quantises ? problem.layout(Port::K).type : narrow;
    if (declared.*each.type || (quantises && (type == input || !is_quantised(type)))) continue;
    add(fmt::format("{} = {}", each.name, name_of(type)), each.meaning).*each.type = type;
  }
  std::erase_if(all, [&](const Candidate& each) { return each.numerics == declared; });
  return all;
}

}  // namespace

std::optional<std::string> missing_rounding(const Problem& problem, const Expected& expected, const Numerics& numerics,
                                            const TensorData& data, Port port) {
  std::vector<std::string> enough;
  for (const Candidate& each : candidates_for(problem, numerics)) {
    if (passes(problem, port, expected, each.numerics, data))
      enough.push_back(fmt::format("{} ({})", each.declaration, each.meaning));
  }
  if (enough.empty()) return std::nullopt;
  return fmt::format("it would pass if its numerics declared {}; declare only what the kernel does",
                     fmt::join(enough, ", or "));
}

}  // namespace attest
