// Debian's half-precision header is from HIP 5.2, and calls two functions that later releases dropped.
#pragma once
#include <hip/hip_runtime.h>

#define __llvm_amdgcn_rcp_f16(x) (_Float16{1} / (x))
#define __llvm_amdgcn_rcp_2f16(x) (_Float16{1} / static_cast<__half2_raw>(x).data)
#include <hip/amd_detail/amd_hip_fp16.h>
#undef __llvm_amdgcn_rcp_f16
#undef __llvm_amdgcn_rcp_2f16
