// Proves that a run used no undefined register and no undefined LDS, which saves running it again with other garbage.
//
// Undefined dwords hold kGarbage until an instruction takes them as an operand, so the watch looks for that value in
// operands. It gives up wherever garbage could be cut into parts or used unseen, and then the second run decides.
#pragma once

#include <vector>

#include "attest/kernels/executor/isa/lanes.hpp"
#include "attest/kernels/executor/sanitizers/probe.hpp"

namespace attest::executor {

class GarbageWatch {
 public:
  void begin_launch(const Program& program, bool is_wanted);
  void begin_workgroup(int waves);

  // Whether nothing undefined can have been used so far.
  bool holds() const { return holds_; }
  void give_up() { holds_ = false; }

  // Before the wave's current instruction. Registers never become undefined, so one clean look at it is enough.
  void note_operands(Wave& wave) {
    uint8_t& is_clean = is_clean_[wave.index * instructions_ + (wave.current - wave.program->instructions.data())];
    if (is_clean == 0) kInspect[wave.level](*this, wave, is_clean);
  }

  // For what is read from LDS.
  ATTEST_INLINE void note_moved(const Row& words) { holds_ = holds_ && !has_garbage(words); }

 private:
  ATTEST_INLINE static bool has_garbage(const Row& words) {
    uint32_t least = UINT32_MAX;
    for (const uint32_t word : words) least = std::min(least, word ^ kGarbage);
    return least == 0;
  }
  static void inspect(GarbageWatch& watch, Wave& wave, uint8_t& is_clean);
  static const PerLevel<GarbageWatch&, Wave&, uint8_t&> kInspect;

  bool holds_ = false;
  size_t instructions_ = 0;
  std::vector<uint8_t> is_clean_;  // for each wave and instruction
};

}  // namespace attest::executor
