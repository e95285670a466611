// Whole-register helpers. They compile to the vector instructions of their caller's level.
#pragma once

#include <emmintrin.h>

#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// Lanes never depend on each other, though a destination may be a source.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name of the loop variable.
#define ATTEST_EACH_LANE(lane) _Pragma("omp simd") for (int lane = 0; lane < kLanes; ++lane)

ATTEST_INLINE void splat(Row& row, uint32_t value) { ATTEST_EACH_LANE(lane) row[lane] = value; }

ATTEST_INLINE void expand_mask(Row& row, LaneMask mask) {
  for (int first = 0; first < kLanes; first += 32) {
    const auto half = static_cast<uint32_t>(mask >> first);
#pragma GCC unroll 32
    for (int lane = 0; lane < 32; ++lane) row[first + lane] = (half & 1U << lane) != 0 ? ~0U : 0;
  }
}

ATTEST_INLINE LaneMask pack_mask(const Row& flags) {
  const auto* quads = reinterpret_cast<const __m128i*>(flags.data());
  LaneMask mask = 0;
  for (int first = 0; first < kLanes; first += 16, quads += 4) {
    const __m128i bytes = _mm_packs_epi16(_mm_packs_epi32(quads[0], quads[1]), _mm_packs_epi32(quads[2], quads[3]));
    mask |= static_cast<LaneMask>(_mm_movemask_epi8(bytes)) << first;
  }
  return mask;
}

ATTEST_INLINE void copy_lanes(Row* to, const Row* from, int rows, LaneMask lanes) {
  if (lanes == kAllLanes) {
    for (int row = 0; row < rows; ++row) to[row] = from[row];
    return;
  }
  Row mask;
  expand_mask(mask, lanes);
  for (int row = 0; row < rows; ++row) {
    ATTEST_EACH_LANE(lane) to[row][lane] = (from[row][lane] & mask[lane]) | (to[row][lane] & ~mask[lane]);
  }
}

// One dword of an operand in every lane. Anything but a vector register is spread over `spare`.
ATTEST_INLINE const Row* row_of(Wave& wave, const Operand& operand, int dword, Row* spare) {
  if (operand.is_vector()) return wave.rows(operand) + dword;
  splat(*spare, wave.words(operand)[dword]);
  return spare;
}

// For operations that the fp32 denormal mode does not govern.
class KeepDenormals {
 public:
  explicit KeepDenormals(bool flushing) : flushing_(flushing) {
    if (flushing_) HostFloatMode::set(false);
  }
  KeepDenormals(const KeepDenormals&) = delete;
  KeepDenormals& operator=(const KeepDenormals&) = delete;
  ~KeepDenormals() {
    if (flushing_) HostFloatMode::set(true);
  }

 private:
  bool flushing_;
};

}  // namespace attest::executor
