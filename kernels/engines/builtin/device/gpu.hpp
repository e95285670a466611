// The little of CDNA that the kernel needs, in place of the HIP headers.
#pragma once

#include "../arguments.hpp"

#define DEVICE __attribute__((device, always_inline)) inline

namespace attest::builtin {

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

// What a lane gives to one matrix step, and the unit in which rows move.
inline constexpr int kOctet = 8;
template <class T>
using Octet = Vector<T, kOctet>;

// A lane's share of a 32 x 32 result: 16 consecutive rows of one column (see operand_row).
inline constexpr int kStrip = 16;
using Strip = Vector<float, kStrip>;

inline constexpr float kInfinity = __builtin_inff();
inline constexpr float kLog2E = 1.44269504088896341F;
inline constexpr float kLn2 = 0.693147180559945309F;

// Read in place, so that each field is loaded where it is used and not all of them on entry.
DEVICE const Arguments& arguments() { return *(const Arguments*)__builtin_amdgcn_kernarg_segment_ptr(); }

DEVICE int thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE int wave_id() { return __builtin_amdgcn_readfirstlane(thread_id() / kWaveSize); }
DEVICE int lane_id() { return thread_id() % kWaveSize; }
// Lanes l and l + 32 share column l of a result; the upper half of the wave holds its last 16 rows.
DEVICE int tile_lane() { return thread_id() % kTile; }
DEVICE int wave_half() { return lane_id() / kTile; }

DEVICE bool any_lane(bool condition) { return __builtin_amdgcn_ballot_w64(condition) != 0; }

DEVICE int partner_address() { return (lane_id() ^ kTile) * 4; }
DEVICE float from_other_half(float value) {
  return __builtin_bit_cast(float, __builtin_amdgcn_ds_bpermute(partner_address(), __builtin_bit_cast(int, value)));
}

DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Global memory needs 16-byte alignment at most.
template <class T>
DEVICE T& global(Address address) {
  typedef T Aligned __attribute__((aligned(alignof(T) < 16 ? alignof(T) : 16)));
  return *(T*)(__attribute__((address_space(1))) Aligned*)address;
}

// For data that no kernel writes: at a uniform address this is a scalar load.
template <class T>
DEVICE T constant(Address address) {
  return *(const __attribute__((address_space(4))) T*)address;
}

template <class T>
DEVICE T min(T a, T b) {
  return __builtin_elementwise_min(a, b);
}
template <class T>
DEVICE T max(T a, T b) {
  return __builtin_elementwise_max(a, b);
}

DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float exp(float x) { return exp2(x * kLog2E); }
DEVICE float log(float x) { return __builtin_amdgcn_logf(x) * kLn2; }

DEVICE float tanh(float x) {
  // The exponential form cancels near 0, where a Pade approximant is good to 1e-9.
  const float square = x * x;
  const float near = x * (945 + square * (105 + square)) * reciprocal(945 + square * (420 + square * 15));
  const float far = 1 - 2 * reciprocal(exp(2 * __builtin_fabsf(x)) + 1);
  return __builtin_fabsf(x) < 0.625F ? near : __builtin_copysignf(far, x);
}

// MFMA deals the rows of its result to the halves of a wave in groups of four. When each lane supplies this row of
// the left operand, and not row tile_lane(), every lane receives consecutive rows.
DEVICE int operand_row() {
  const int lane = tile_lane();
  return (lane / 4 % 2) * kStrip + (lane / 8) * 4 + lane % 4;
}

// sum + left * right, 32 x 16 by 16 x 32. A lane gives eight elements of a row of `left` and of a column of `right`.
DEVICE Strip multiply_add(Octet<__bf16> left, Octet<__bf16> right, Strip sum) {
#ifdef __gfx950__
  return __builtin_amdgcn_mfma_f32_32x32x16_bf16(left, right, sum, 0, 0, 0);
#else
  const auto a = __builtin_bit_cast(Octet<short>, left);
  const auto b = __builtin_bit_cast(Octet<short>, right);
  sum = __builtin_amdgcn_mfma_f32_32x32x8bf16_1k(a.lo, b.lo, sum, 0, 0, 0);
  return __builtin_amdgcn_mfma_f32_32x32x8bf16_1k(a.hi, b.hi, sum, 0, 0, 0);
#endif
}

DEVICE Strip multiply_add(Octet<_Float16> left, Octet<_Float16> right, Strip sum) {
#ifdef __gfx950__
  return __builtin_amdgcn_mfma_f32_32x32x16_f16(left, right, sum, 0, 0, 0);
#else
  sum = __builtin_amdgcn_mfma_f32_32x32x8f16(left.lo, right.lo, sum, 0, 0, 0);
  return __builtin_amdgcn_mfma_f32_32x32x8f16(left.hi, right.hi, sum, 0, 0, 0);
#endif
}

DEVICE Strip multiply_add(Octet<float> left, Octet<float> right, Strip sum) {
#pragma unroll
  for (int i = 0; i < kOctet; ++i) sum = __builtin_amdgcn_mfma_f32_32x32x2f32(left[i], right[i], sum, 0, 0, 0);
  return sum;
}

}  // namespace attest::builtin
