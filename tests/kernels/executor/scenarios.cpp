#include "kernels/executor/scenarios.hpp"

#include <fmt/format.h>

namespace attest::executor {

void check(const std::vector<Scenario>& scenarios, void (*prepare)(Bench&)) {
  std::vector<std::string> bodies;
  bodies.reserve(scenarios.size());
  for (const Scenario& scenario : scenarios) bodies.push_back(scenario.body);
  const auto code = assemble(Arch::Gfx950, bodies);
  for (size_t i = 0; i < scenarios.size(); ++i) {
    Bench bench(Arch::Gfx950);
    if (prepare != nullptr) prepare(bench);
    RunReport report = bench.run(code, i);
    std::erase_if(report.diagnostics, [](const Diagnostic& found) { return found.kind == FaultKind::WaitState; });
    EXPECT_EQ(summary(report), scenarios[i].found) << bodies[i] << "\n" << details(report);
    EXPECT_NE(details(report).find(scenarios[i].message), std::string::npos) << bodies[i] << "\n" << details(report);
  }
}

void sanitize(Bench& bench) { bench.options.sanitize = true; }

void sanitize_two_waves(Bench& bench) {
  sanitize(bench);
  bench.launch.block[0] = 128;
}

std::string times(int count, const std::string& instruction) {
  return fmt::format(".rept {}; {}; .endr;", count, instruction);
}

}  // namespace attest::executor
