#include "kernels/executor/bench.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::executor {
namespace {

constexpr const char* kKernel = R"(
.text
.globl {0}
.type {0},@function
.p2align 8
{0}:
  s_load_dwordx4 s[20:23], s[0:1], 0
  s_load_dwordx2 s[28:29], s[0:1], 16
  s_mov_b64 s[30:31], s[2:3]
  s_mov_b32 s32, s4
  v_mov_b32 v40, v0
  v_lshlrev_b32 v41, 4, v0
  s_waitcnt lgkmcnt(0)
  s_mov_b64 s[24:25], s[20:21]
  s_mov_b32 s26, {3}
  s_mov_b32 s27, 0x20000
  v_mad_u64_u32 v[42:43], vcc, v0, 16, s[20:21]
  {1}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {0}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_system_sgpr_workgroup_id_y 1
  .amdhsa_system_sgpr_workgroup_id_z 1
  .amdhsa_system_vgpr_workitem_id 2
  .amdhsa_group_segment_fixed_size 8192
  .amdhsa_private_segment_fixed_size 64
  .amdhsa_next_free_vgpr 128
  .amdhsa_next_free_sgpr 64
  .amdhsa_accum_offset 64
  {2}
.end_amdhsa_kernel
)";

}  // namespace

std::string name_of(Arch arch) { return std::string(architecture(arch).name); }

std::vector<HostLevel> host_levels() {
  std::vector<HostLevel> levels;
  for (const HostLevel level : {HostLevel::Baseline, HostLevel::Avx2, HostLevel::Avx512}) {
    if (level <= best_host_level()) levels.push_back(level);
  }
  return levels;
}

std::string run_clang(Arch arch, const std::string& options, const std::string& source) {
  const std::string stem = fmt::format("{}attest-executor-{}", testing::TempDir(), getpid());
  write_file(stem + ".in", source);
  const std::string command = fmt::format("'{0}' {1} '{2}.in' -o '{2}.out'", ATTEST_DEVICE_COMPILER,
                                          fmt::format(fmt::runtime(options), name_of(arch)), stem);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the test's own command
  std::filesystem::remove(stem + ".in");
  if (status != 0) throw std::runtime_error("failed: " + command);
  std::string output = read_file(stem + ".out");
  std::filesystem::remove(stem + ".out");
  return output;
}

std::shared_ptr<const CodeObject> code_object(std::string image) {
  std::string hash = Hasher().add(image).hex();
  return std::make_shared<CodeObject>(CodeObject{"test.co", std::move(image), std::move(hash)});
}

std::shared_ptr<const CodeObject> assemble_file(Arch arch, const std::string& source) {
  return code_object(run_clang(arch, "-target amdgcn-amd-amdhsa -mcpu={} -x assembler", source));
}

std::shared_ptr<const CodeObject> assemble(Arch arch, const std::vector<std::string>& bodies,
                                           const std::string& directives) {
  std::string source;
  for (size_t i = 0; i < bodies.size(); ++i) {
    source += fmt::format(kKernel, fmt::format("k{}", i), bodies[i], directives, Bench::kDataBytes);
  }
  std::replace(source.begin(), source.end(), ';', '\n');
  return assemble_file(arch, source);
}

Bench::Bench(Arch arch)
    : bindings{{BufferId::tensor(1), "data", &data, true},
               {BufferId::tensor(2), "out", &out, true},
               {BufferId::scratch(0), "partial sums", &workspace, true}},
      launch{.block = {64, 1, 1},
             .arguments = std::vector<std::byte>(24),
             .pointers = {{0, bindings[0].id}, {8, bindings[1].id}, {16, bindings[2].id}}},
      settings{.arch = arch} {
  std::byte* bytes = data.touch_page(0);
  for (size_t i = 0; i < kDataBytes; ++i) bytes[i] = static_cast<std::byte>(i);
}

RunReport Bench::run(const std::shared_ptr<const CodeObject>& code, const std::string& symbol) {
  launch.code = code;
  launch.symbol = symbol;
  return open_executor(settings)->run(bindings, {&launch, 1}, options);
}

RunReport Bench::run(const std::shared_ptr<const CodeObject>& code, size_t kernel) {
  return run(code, fmt::format("k{}", kernel));
}

uint32_t dword_at(const SparseBuffer& buffer, uint64_t offset) {
  uint32_t value = 0;
  buffer.read(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

std::string summary(const RunReport& report) {
  std::string text;
  for (const Diagnostic& found : report.diagnostics) {
    const std::string entry = found.verdict == Verdict::Unjudged
                                  ? "unjudged"
                                  : fmt::format("{} {}", attest::name_of(found.verdict), attest::name_of(found.kind));
    if (text.find(entry) == std::string::npos) text += (text.empty() ? "" : ", ") + entry;
  }
  return text;
}

std::string details(const RunReport& report) {
  std::string text;
  for (const Diagnostic& found : report.diagnostics) text += fmt::format("{}: {}\n", found.instruction, found.message);
  return text;
}

}  // namespace attest::executor
