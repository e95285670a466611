#include "attest/kernels/executor/isa/dpp.hpp"

#include <vector>

#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {
namespace {

constexpr int kNone = -1;
constexpr int kControls = kRowNewBcast + 16;

int source_lane(int control, int lane) {
  const int row = lane & ~15;
  const int column = lane & 15;
  const int amount = control & 15;
  if (control < kRowShl) return (lane & ~3) | (control >> 2 * (lane & 3) & 3);
  if (control < kRowShr) return column + amount < 16 ? lane + amount : kNone;
  if (control < kRowRor) return column >= amount ? lane - amount : kNone;
  if (control < kWaveShl) return row | ((column - amount) & 15);
  if (control >= kRowNewBcast) return row | amount;
  switch (control) {
    case kWaveShl:
      return lane + 1 < kLanes ? lane + 1 : kNone;
    case kWaveRol:
      return (lane + 1) % kLanes;
    case kWaveShr:
      return lane > 0 ? lane - 1 : kNone;
    case kWaveRor:
      return (lane + kLanes - 1) % kLanes;
    case kRowMirror:
      return lane ^ 15;
    case kRowHalfMirror:
      return lane ^ 7;
    case kRowBcast15:
      return row > 0 ? row - 1 : kNone;
    case kRowBcast31:
      return lane >= 32 ? 31 : kNone;
    default:
      return kNone;
  }
}

struct Pattern {
  std::array<uint8_t, kLanes> from{};
  LaneMask exists = 0;
};

const Pattern& pattern_of(int control) {
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all(kControls);
    for (int each = 0; each < kControls; ++each) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const int from = source_lane(each, lane);
        if (from == kNone) continue;
        all[each].from[lane] = from;
        all[each].exists |= lane_bit(lane);
      }
    }
    return all;
  }();
  return patterns[control];
}

LaneMask enabled_lanes(const Instruction& instruction) {
  LaneMask rows = 0;
  LaneMask banks = 0;
  for (int i = 0; i < 4; ++i) {
    if (has_lane(instruction.row_mask, i)) rows |= LaneMask{0xFFFF} << 16 * i;
    if (has_lane(instruction.bank_mask, i)) banks |= LaneMask{0x000F000F000F000F} << 4 * i;
  }
  return rows & banks;
}

}  // namespace

DppRouting route_dpp(const Instruction& instruction, LaneMask exec) {
  const Pattern& pattern = pattern_of(instruction.dpp_control);
  LaneMask fed = pattern.exists;
  if (exec != kAllLanes) {
    for_each_lane(fed, [&](int lane) {
      if (!has_lane(exec, pattern.from[lane])) fed &= ~lane_bit(lane);
    });
  }
  return {pattern.from, fed, exec & enabled_lanes(instruction) & (instruction.bound_ctrl ? kAllLanes : fed)};
}

}  // namespace attest::executor
