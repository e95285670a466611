// The state of one wavefront.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"
#include "attest/kernels/executor/program.hpp"
#include "attest/kernels/executor/waits.hpp"
#include "attest/reference/verdict.hpp"

namespace attest::executor {

class Workgroup;

// Thrown by an instruction after which the launch cannot go on.
struct Stop {
  Verdict verdict;
  FaultKind kind;
  std::string message;
};

[[noreturn]] inline void stop_unmodelled(const std::string& what) {
  throw Stop{Verdict::Unjudged, FaultKind::Crash, "the executor does not model " + what};
}

struct Wave {
  enum class State : uint8_t { Running, AtBarrier, Ended };

  std::array<Row, kVectorRegisters> v;
  std::array<uint32_t, kScalarRegisters> s;
  bool scc = false;
  bool flushes_fp32 = false;
  bool saturates = false;      // see KernelInfo
  bool indexes_vgprs = false;  // between s_set_gpr_idx_on and s_set_gpr_idx_off
  State state = State::Ended;
  HostLevel level = HostLevel::Baseline;
  Arch arch = Arch::Gfx942;
  int index = 0;
  const Instruction* current = nullptr;
  const Instruction* next = nullptr;
  const uint32_t* constants = nullptr;
  const Program* program = nullptr;
  Workgroup* group = nullptr;
  uint64_t executed = 0;
  std::optional<uint64_t> faulted_at;  // `executed` at its first access on which a GPU would have stopped it
  Waits waits;
  std::vector<uint32_t> private_memory;  // lane after lane
  // By instruction and index fields of M0. See isa/indexing.hpp.
  std::map<std::pair<const Instruction*, uint32_t>, Instruction> indexed_forms;
  std::vector<std::pair<Operand, std::vector<Row>>> old_values;  // see late_loads.hpp

  void reset_modes(const KernelInfo& kernel) {
    scc = false;
    flushes_fp32 = kernel.flushes_fp32;
    saturates = kernel.saturates;
    indexes_vgprs = false;
    indexed_forms.clear();
    old_values.clear();
    faulted_at.reset();
  }

  LaneMask exec() const { return pair(&s[kExec]); }
  LaneMask vcc() const { return pair(&s[kVcc]); }
  void set_exec(LaneMask lanes) { std::memcpy(&s[kExec], &lanes, sizeof lanes); }

  // Of a scalar register or a constant.
  const uint32_t* words(const Operand& operand) const {
    return (operand.kind == Operand::Kind::Constant ? constants : s.data()) + operand.index;
  }
  uint32_t read32(const Operand& operand) const { return *words(operand); }
  uint64_t read64(const Operand& operand) const { return pair(words(operand)); }
  void write(const Operand& operand, uint64_t value) {
    if (operand.count == 2) {
      std::memcpy(&s[operand.index], &value, sizeof value);
    } else {
      s[operand.index] = static_cast<uint32_t>(value);
    }
  }

  Row* rows(const Operand& operand) { return &v[operand.index]; }

 private:
  static uint64_t pair(const uint32_t* words) {
    uint64_t value = 0;
    std::memcpy(&value, words, sizeof value);
    return value;
  }
};

template <class Visit>
ATTEST_INLINE void for_each_lane(LaneMask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

constexpr bool has_lane(LaneMask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }

}  // namespace attest::executor
