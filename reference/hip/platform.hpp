// All that differs between CDNA and Hopper, in place of the HIP and CUDA headers.
//
// Both spread a 16 x 16 fp64 fragment so that four lanes, the quarters, share a row and hold four columns each.
// A wave of 64 lanes thus has one row per lane, and a wave of 32 has two.
#pragma once

#include "arguments.hpp"

#define DEVICE __attribute__((device, always_inline)) inline

namespace attest::hip {

template <class T, int kCount>
using Vector = T __attribute__((ext_vector_type(kCount)));

#ifdef __AMDGCN__
inline constexpr int kWaveSize = 64;
#else
inline constexpr int kWaveSize = 32;
#endif
inline constexpr int kLaneRows = 64 / kWaveSize;
inline constexpr int kOwnedRows = Tiling{kWaveSize, 0}.owned_rows();

// Address space 1 is global memory on both.
template <class T>
DEVICE T& global(Address address) {
  return *(T*)(__attribute__((address_space(1))) T*)address;
}

using Run [[gnu::may_alias]] = Vector<uint32_t, kRunBytes / 4>;

struct Fragment {
  Vector<double, 4> rows[kLaneRows];
};

#ifdef __AMDGCN__

// Arguments are read in place, so that each is loaded where it is used and not all of them on entry.
#define KERNEL(name, Arguments, body, residents)                                                             \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(kThreads, kThreads))) void name(Arguments) { \
    body(*(const Arguments*)__builtin_amdgcn_kernarg_segment_ptr());                                         \
  }

DEVICE int thread_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE uint32_t workgroup_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE uint32_t workgroup_y() { return __builtin_amdgcn_workgroup_id_y(); }

DEVICE void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// From global memory to LDS. The thread's copies are complete once it has awaited them.
DEVICE void start_copy(Run& target, Address source) { target = global<Run>(source); }
DEVICE void await_copies() {}

DEVICE bool any_lane(bool condition) { return __builtin_amdgcn_ballot_w64(condition) != 0; }

DEVICE int quarter() { return thread_id() % kWaveSize / kEdge; }
DEVICE int fragment_row(int) { return thread_id() % kEdge; }
DEVICE int fragment_column(int index) { return quarter() + 4 * index; }

// The value of the lane whose quarter is this one's xor `flip`.
DEVICE int from_quarter(int value, int flip) {
  return __builtin_amdgcn_ds_bpermute((thread_id() % kWaveSize ^ flip * kEdge) * 4, value);
}

// sum += left * transpose(right)
DEVICE void multiply_add(Fragment& sum, const Fragment& left, const Fragment& right) {
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    sum.rows[0] = __builtin_amdgcn_mfma_f64_16x16x4f64(right.rows[0][k], left.rows[0][k], sum.rows[0], 0, 0, 0);
  }
}

#else

// Without grid_constant, each thread would first copy the arguments to its stack. `residents` workgroups must fit in
// the registers of one multiprocessor.
#define KERNEL(name, Arguments, body, residents)                                                                     \
  extern "C" __attribute__((global, launch_bounds(kThreads, residents))) void name(const Arguments arguments         \
                                                                                   __attribute__((grid_constant))) { \
    body(arguments);                                                                                                 \
  }

DEVICE int thread_id() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE uint32_t workgroup_x() { return __nvvm_read_ptx_sreg_ctaid_x(); }
DEVICE uint32_t workgroup_y() { return __nvvm_read_ptx_sreg_ctaid_y(); }

DEVICE void barrier() { __syncthreads(); }

DEVICE void start_copy(Run& target, Address source) {
  __nvvm_cp_async_cg_shared_global_16((__attribute__((address_space(3))) void*)&target,
                                      (__attribute__((address_space(1))) void*)source);
}
DEVICE void await_copies() { __nvvm_cp_async_wait_all(); }

DEVICE bool any_lane(bool condition) { return __nvvm_vote_any_sync(~0U, condition); }

DEVICE int quarter() { return thread_id() & 3; }
DEVICE int fragment_row(int index) { return (thread_id() >> 2 & 7) + 8 * index; }
DEVICE int fragment_column(int index) { return 2 * quarter() + (index & 1) + 4 * (index & 2); }

DEVICE int from_quarter(int value, int flip) { return __nvvm_shfl_sync_bfly_i32(~0U, value, flip, kWaveSize - 1); }

// Steps of 8 measured faster than those of 4 or 16.
DEVICE void multiply_add(Fragment& sum, const Fragment& left, const Fragment& right) {
  const auto& [top, bottom] = left.rows;
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const int k = step & 2;
    const int half = step & 1;
    double cells[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) cells[i] = sum.rows[i / 2][2 * half + i % 2];
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(cells[0]), "+d"(cells[1]), "+d"(cells[2]), "+d"(cells[3])
        : "d"(top[k]), "d"(bottom[k]), "d"(top[k + 1]), "d"(bottom[k + 1]), "d"(right.rows[half][k]),
          "d"(right.rows[half][k + 1]));
#pragma unroll
    for (int i = 0; i < 4; ++i) sum.rows[i / 2][2 * half + i % 2] = cells[i];
  }
}

#endif

extern __attribute__((shared, aligned(16))) char dynamic_lds[];

}  // namespace attest::hip
