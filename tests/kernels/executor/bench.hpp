// Builds small kernels with clang when the tests run, and runs them on the executor.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "attest/kernels/executor/executor.hpp"

namespace attest::executor {

inline constexpr Arch kBothArchs[] = {Arch::Gfx942, Arch::Gfx950};

std::string name_of(Arch arch);
std::vector<HostLevel> host_levels();  // those that this machine can run

// What clang makes of `source` with these options. Throws if it fails.
std::string run_clang(Arch arch, const std::string& options, const std::string& source);
std::shared_ptr<const CodeObject> code_object(std::string image);
std::shared_ptr<const CodeObject> assemble_file(Arch arch, const std::string& source);

// Kernel number i is "k<i>". Lines may be separated by ';'. Each starts with:
//   s[20:21] data    s[22:23] out     s[24:27] a raw buffer resource for data    s[28:29] the workspace
//   s[30:32] the workgroup's id       v40 the thread's id    v41 16 times that   v[42:43] data + v41
// It has 128 vector registers, with AGPRs from 64, 8 KiB of LDS and 64 bytes of private memory.
std::shared_ptr<const CodeObject> assemble(Arch arch, const std::vector<std::string>& bodies,
                                           const std::string& directives = "");

struct Bench {
  static constexpr uint64_t kDataBytes = 2048;
  static constexpr uint64_t kOutBytes = 1 << 16;

  SparseBuffer data{kDataBytes};  // byte i holds i % 256
  SparseBuffer out{kOutBytes, 0};
  SparseBuffer workspace{4096};
  std::vector<Binding> bindings;
  Launch launch;
  RunOptions options;
  ExecutorSettings settings;

  explicit Bench(Arch arch = Arch::Gfx942);
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  RunReport run(const std::shared_ptr<const CodeObject>& code, const std::string& symbol);
  RunReport run(const std::shared_ptr<const CodeObject>& code, size_t kernel = 0);
};

uint32_t dword_at(const SparseBuffer& buffer, uint64_t offset);

// Such as "fail missing-wait, hazard race", without repeats; empty for a clean run.
std::string summary(const RunReport& report);
std::string details(const RunReport& report);

}  // namespace attest::executor
