// Planted faults. Whatever the kernel does under `planted(...)` is a bug on purpose; the clean code
// object holds none of them. The helpers here make mistakes that C++ cannot express.
#pragma once

#include "gpu.hpp"

namespace attest::builtin {

DEVICE bool planted(Fault fault) { return ATTEST_FAULT_HOOKS && (arguments().faults & bit_of(fault)) != 0; }

// For errors that would be glaring in a more precise type.
template <class T>
DEVICE bool planted_in_bf16(Fault fault) {
  return __is_same(T, __bf16) && planted(fault);
}

DEVICE int load_with_late_wait(Address address) {
  int loaded;
  int copy;
  asm volatile("global_load_dword %0, %2, off\n v_mov_b32 %1, %0\n s_waitcnt vmcnt(0)"
               : "=&v"(loaded), "=&v"(copy)
               : "v"(address));
  return copy;
}

DEVICE float from_other_half_with_late_wait(float value) {
  float loaded;
  float copy;
  asm volatile("ds_bpermute_b32 %0, %2, %3\n v_mov_b32 %1, %0\n s_waitcnt lgkmcnt(0)"
               : "=&v"(loaded), "=&v"(copy)
               : "v"(partner_address()), "v"(value));
  return copy;
}

// The kernel is compiled to keep everything in VGPRs, so nothing writes this accumulation register.
DEVICE float unwritten_register() {
  float value;
  asm volatile("v_accvgpr_read_b32 %0, a0" : "=v"(value) : : "a0");
  return value;
}

// What v_mul_u32_u24 computes.
DEVICE uint32_t multiply_24(uint32_t a, uint32_t b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); }

DEVICE Address add_without_carry(Address base, int64_t offset) {
  return ((base >> 32) + (offset >> 32)) << 32 | static_cast<uint32_t>(base + offset);
}

DEVICE Strip rounded_to_bf16(Strip values) {
  return __builtin_convertvector(__builtin_convertvector(values, Vector<__bf16, kStrip>), Strip);
}

DEVICE bool first_wave_to_arrive() {
  int ticket = 0;
  if (lane_id() == 0) ticket = __atomic_fetch_add(&global<int>(arguments().tickets), 1, __ATOMIC_RELAXED);
  return __builtin_amdgcn_readfirstlane(ticket) == 0;
}

DEVICE void spin() {
  while (true) __builtin_amdgcn_s_sleep(1);
}

}  // namespace attest::builtin
