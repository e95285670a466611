// Runs one gfx942 matrix instruction on many waves, at every host level. Usage: run_mfma INSTRUCTION fast|exact
// Standard input holds a[0:31] of each lane of each wave, and standard output gets them as they are afterwards.
#include <fmt/format.h>

#include <iostream>
#include <sstream>

#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

constexpr size_t kWaveBytes = 32 * sizeof(Row);

std::string kernel(const std::string& instruction) {
  std::string loads;
  std::string stores;
  for (int i = 0; i < 32; i += 4) {
    loads += fmt::format("global_load_dwordx4 a[{}:{}], v41, s[22:23] offset:{};", i, i + 3, 4 * i);
    stores += fmt::format("global_store_dwordx4 v41, a[{}:{}], s[22:23] offset:{};", i, i + 3, 4 * i);
  }
  return fmt::format(
      "v_lshl_add_u32 v41, s30, 6, v40; v_lshlrev_b32 v41, 7, v41; {} s_waitcnt 0; s_nop 7; {}; "
      "s_nop 7; s_nop 7; s_nop 7; {}",
      loads, instruction, stores);
}

int run(const std::string& instruction, bool exact) {
  std::ostringstream input;
  input << std::cin.rdbuf();
  std::string registers = input.str();
  const auto code = assemble(Arch::Gfx942, {kernel(instruction)}, ".amdhsa_float_denorm_mode_32 3");
  std::optional<SparseBuffer> result;
  for (const HostLevel level : host_levels()) {
    Bench bench;
    bench.settings.level = level;
    bench.settings.exact_mfma = exact;
    bench.launch.grid[0] = registers.size() / kWaveBytes;
    bench.out = SparseBuffer(registers.size());
    bench.out.write(0, std::as_bytes(std::span(registers)));
    std::string problem = details(bench.run(code));
    if (result && *result != bench.out) problem += "the host levels disagree\n";
    if (!problem.empty()) {
      std::cerr << problem;
      return 1;
    }
    result = bench.out;
  }
  result.value().read(0, std::as_writable_bytes(std::span(registers)));
  std::cout << registers;
  return 0;
}

}  // namespace
}  // namespace attest::executor

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): an exception fails the test
  std::ios::sync_with_stdio(false);
  return count == 3 ? attest::executor::run(arguments[1], std::string_view(arguments[2]) == "exact") : 2;
}
