#include "attest/kernels/executor/dispatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "attest/kernels/executor/wave.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kMaxBlockSize = uint64_t{kMaxWaves} * kLanes;
constexpr uint32_t kMaxPrivateBytes = 128 << 10;
constexpr uint32_t kMaxArgumentBytes = 1 << 20;
constexpr int kSimdsPerComputeUnit = 4;
constexpr uint64_t kPacketBytes = 64;

[[noreturn]] void refuse(const std::string& cause) {
  throw Stop{Verdict::Fail, FaultKind::Crash, "HIP would refuse this launch: " + cause};
}

void find_program(Dispatch& dispatch) {
  const std::string_view arch = architecture(dispatch.arch).name;
  try {
    dispatch.code = load_code(*dispatch.launch->code, arch);
  } catch (const InputError& error) {
    refuse(fmt::format("the code object does not load: {}", error.what()));
  }
  if (dispatch.code->arch != arch) refuse(fmt::format("the code object is for {}, not {}", dispatch.code->arch, arch));
  dispatch.program = dispatch.code->find(dispatch.launch->symbol);
  if (dispatch.program == nullptr) refuse("the code object has no kernel " + dispatch.launch->symbol);
  const std::string& setting = dispatch.program->kernel.unmodelled;
  if (!setting.empty()) stop_unmodelled("this kernel's " + setting);
}

void check_shape(Dispatch& dispatch) {
  const Launch& launch = *dispatch.launch;
  const KernelInfo& kernel = dispatch.program->kernel;
  uint64_t block_size = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const uint64_t items = uint64_t{launch.grid[axis]} * launch.block[axis];
    if (items == 0 || items > UINT32_MAX || launch.block[axis] > kMaxBlockSize) {
      refuse(
          fmt::format("axis {} has {} workgroups of {} threads", "xyz"[axis], launch.grid[axis], launch.block[axis]));
    }
    block_size *= launch.block[axis];
  }
  const uint64_t allowed = std::min<uint64_t>(kMaxBlockSize, kernel.max_block_size);
  if (block_size > allowed) refuse(fmt::format("a block of {} threads exceeds the limit of {}", block_size, allowed));
  dispatch.block_size = block_size;
}

void check_resources(Dispatch& dispatch) {
  const KernelInfo& kernel = dispatch.program->kernel;
  const Architecture& limits = architecture(dispatch.arch);
  const uint64_t lds = uint64_t{kernel.lds_bytes} + dispatch.launch->dynamic_lds_bytes;
  if (lds > limits.lds_bytes) refuse(fmt::format("{} bytes of LDS exceed the limit of {}", lds, limits.lds_bytes));
  dispatch.lds_bytes = (lds + limits.lds_granule - 1) / limits.lds_granule * limits.lds_granule;
  const int waves_per_simd = (dispatch.waves() + kSimdsPerComputeUnit - 1) / kSimdsPerComputeUnit;
  if (waves_per_simd * kernel.vector_registers > kVectorRegisters) {
    refuse(fmt::format("{} waves of {} vector registers do not fit a compute unit", dispatch.waves(),
                       kernel.vector_registers));
  }
  if (kernel.private_bytes > kMaxPrivateBytes) refuse(fmt::format("{} bytes of stack a thread", kernel.private_bytes));
  if (kernel.kernarg_bytes > kMaxArgumentBytes) refuse(fmt::format("{} bytes of arguments", kernel.kernarg_bytes));
}

void put(SparseBuffer& buffer, uint64_t offset, uint64_t value, uint32_t bytes) {
  if (bytes > sizeof value || offset + bytes > buffer.size()) refuse("an argument lies outside the argument block");
  buffer.write(offset, std::as_bytes(std::span(&value, 1)).first(bytes));
}

uint64_t grid_dimensions(const Launch& launch) {
  const auto used = [&](int axis) { return launch.grid[axis] > 1 || launch.block[axis] > 1; };
  return used(2) ? 3 : 1 + (used(1) ? 1 : 0);
}

// Those not named here are zero: remainders, global offsets, and pointers to services that do not exist here.
uint64_t hidden_value(const std::string& kind, const Launch& launch) {
  const size_t axis = kind.back() - 'x';
  if (kind.starts_with("hidden_block_count_") && axis < 3) return launch.grid[axis];
  if (kind.starts_with("hidden_group_size_") && axis < 3) return launch.block[axis];
  if (kind == "hidden_grid_dims") return grid_dimensions(launch);
  if (kind == "hidden_dynamic_lds_size") return launch.dynamic_lds_bytes;
  return kind == "hidden_hostcall_buffer" ? kHostcallAddress : 0;
}

// The fields of hsa_kernel_dispatch_packet_t that kernels read.
void write_packet(Dispatch& dispatch) {
  const Launch& launch = *dispatch.launch;
  put(dispatch.arguments, 2, grid_dimensions(launch), 2);
  for (int axis = 0; axis < 3; ++axis) {
    put(dispatch.arguments, 4 + 2 * axis, launch.block[axis], 2);
    put(dispatch.arguments, 12 + 4 * axis, launch.grid[axis] * launch.block[axis], 4);
  }
  put(dispatch.arguments, 24, dispatch.program->kernel.private_bytes, 4);
  put(dispatch.arguments, 28, dispatch.program->kernel.lds_bytes + launch.dynamic_lds_bytes, 4);
}

void write_arguments(Dispatch& dispatch, const AddressSpace& space) {
  const Launch& launch = *dispatch.launch;
  const KernelInfo& kernel = dispatch.program->kernel;
  // Assembly kernels understate the size, and compilers widen their last load, so the block is generous.
  const uint64_t bytes = std::max<uint64_t>(
      {launch.arguments.size(), kernel.kernarg_bytes, uint64_t{4} * (kernel.preload_offset + kernel.preload_count)});
  dispatch.arguments = SparseBuffer(kPacketBytes + (bytes + 127) / 64 * 64, 0);
  write_packet(dispatch);
  dispatch.arguments.write(kPacketBytes, launch.arguments);
  for (const HiddenArgument& hidden : kernel.hidden_arguments) {
    const uint64_t value = hidden_value(hidden.kind, launch);
    if (value != 0) put(dispatch.arguments, kPacketBytes + hidden.offset, value, hidden.size);
  }
  for (const PointerArgument& pointer : launch.pointers) {
    const Region* region = space.find(pointer.buffer);
    if (region == nullptr) refuse(fmt::format("the pointer at byte {} names no bound buffer", pointer.position));
    put(dispatch.arguments, kPacketBytes + pointer.position, region->base + pointer.byte_offset, 8);
  }
}

void fill_user_sgprs(Dispatch& dispatch, uint64_t packet) {
  const KernelInfo& kernel = dispatch.program->kernel;
  std::vector<uint32_t>& words = dispatch.user_sgprs;
  const auto add_pair = [&](uint64_t value) {
    words.insert(words.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)});
  };
  for (const UserSgpr wanted : kernel.user_sgprs) {
    switch (wanted) {
      case UserSgpr::PrivateBuffer:
      case UserSgpr::FlatScratch:
        stop_unmodelled("private memory through user SGPRs");
      case UserSgpr::DispatchPointer:
        add_pair(packet);
        break;
      case UserSgpr::KernargPointer:
        add_pair(packet + kPacketBytes);
        break;
      case UserSgpr::QueuePointer:
      case UserSgpr::DispatchId:
        add_pair(0);
        break;
      case UserSgpr::PrivateSize:
        words.push_back(kernel.private_bytes);
        break;
    }
  }
  words.resize(words.size() + kernel.preload_count);
  dispatch.arguments.read(kPacketBytes + 4 * kernel.preload_offset,
                          std::as_writable_bytes(std::span(words).last(kernel.preload_count)));
}

}  // namespace

void prepare_dispatch(Dispatch& dispatch, AddressSpace& space) {
  find_program(dispatch);
  check_shape(dispatch);
  check_resources(dispatch);
  write_arguments(dispatch, space);
  dispatch.space = &space;
  dispatch.code_base = space.map_code(dispatch.code->mapped);
  fill_user_sgprs(dispatch, space.map_arguments(dispatch.arguments));
}

}  // namespace attest::executor
