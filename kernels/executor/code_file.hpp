// What a code object's ELF file says: its memory image, and each kernel's descriptor and metadata.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

// An argument that the runtime appends, such as hidden_block_count_x.
struct HiddenArgument {
  std::string kind;
  uint32_t offset = 0;
  uint32_t size = 0;
};

// The values that a wave may ask for in its first scalar registers, in their order.
enum class UserSgpr {
  PrivateBuffer,
  DispatchPointer,
  QueuePointer,
  KernargPointer,
  DispatchId,
  FlatScratch,
  PrivateSize
};

struct KernelInfo {
  std::string symbol;
  uint32_t entry = 0;
  uint32_t lds_bytes = 0;
  uint32_t private_bytes = 0;  // per lane
  uint32_t kernarg_bytes = 0;
  uint32_t max_block_size = 1024;
  int vector_registers = 0;
  int accum_offset = 0;

  std::vector<UserSgpr> user_sgprs;
  int preload_offset = 0;  // in dwords of the argument block
  int preload_count = 0;
  int first_system_sgpr = 0;
  std::array<bool, 3> wants_workgroup_id{};
  int workitem_id_dimensions = 1;
  std::vector<std::pair<uint32_t, uint32_t>> arguments;  // the offset and size of each that the caller gives
  std::vector<HiddenArgument> hidden_arguments;

  bool flushes_fp32 = false;
  bool saturates = false;  // FP16_OVFL: an fp16 or fp8 result that overflows becomes the largest finite value
  bool clamps_nan_to_zero = false;
  std::string unmodelled;  // a setting that the executor lacks, if any
};

struct CodeRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct CodeFile {
  std::string arch;
  std::string memory;  // the loaded segments; an address is a position in it
  std::vector<KernelInfo> kernels;
  std::vector<CodeRange> kernel_code;    // one for each kernel
  std::vector<CodeRange> function_code;  // what kernels may call
};

// Throws InputError if `image` is not an AMDGPU code object, or needs more than 256 MiB when loaded.
CodeFile read_code_file(const std::string& image);

}  // namespace attest::executor
