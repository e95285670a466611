// A stand-in for libamdhip64: the calls that launchers of assembly kernels make, served by the executor.
// Every call completes before it returns, so streams and events order nothing. See docs/gpu.md.
#include <fmt/core.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "attest/kernels/architecture.hpp"
#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/kernels/gpu/standin/image.hpp"
#include "attest/kernels/gpu/standin/machine.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::standin {
namespace {

constexpr size_t kCopyStep = size_t{1} << 20;

struct State {
  Machine machine;
  hipError_t fault = hipSuccess;  // of a kernel; as on a GPU, it fails every later call that waits for one
  std::map<const void*, Function*> registered;
};

thread_local hipError_t last_error = hipSuccess;

std::mutex& one_at_a_time() {
  static std::mutex mutex;
  return mutex;
}

// Never destroyed: launchers unload their modules from static destructors.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

// Runs a call's body, one at a time. It returns `failure` if the body throws.
template <class Body>
hipError_t serve(Body body, hipError_t failure = hipErrorInvalidValue) {
  const std::lock_guard lock(one_at_a_time());
  hipError_t result = failure;
  try {
    result = body(state());
  } catch (const std::exception& error) {
    fmt::print(stderr, "attest stand-in: {}\n", error.what());
  }
  if (result != hipSuccess) last_error = result;
  return result;
}

template <class T, class Value>
hipError_t answer(T* target, Value value) {
  if (target == nullptr) return hipErrorInvalidValue;
  *target = value;
  return hipSuccess;
}

hipError_t on_device_zero(int device) { return device == 0 ? hipSuccess : hipErrorInvalidDevice; }
int lds_bytes(const Machine& machine) { return find_architecture(machine.arch())->lds_bytes; }
int compute_units(const Machine& machine) { return find_architecture(machine.arch())->compute_units; }
uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

hipError_t copy(State& state, void* target, const void* source, size_t bytes, hipMemcpyKind kind) {
  const auto to = state.machine.locate(address_of(target), bytes);
  const auto from = state.machine.locate(address_of(source), bytes);
  const bool lacks_target = !to && (kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice);
  const bool lacks_source = !from && (kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice);
  if (bytes > 0 && (lacks_target || lacks_source)) return hipErrorInvalidValue;
  std::vector<std::byte> piece;
  for (size_t done = 0; done < bytes; done += piece.size()) {
    piece.resize(std::min(kCopyStep, bytes - done));
    if (from) from->buffer->read(from->offset + done, piece);
    if (!from) std::memcpy(piece.data(), static_cast<const char*>(source) + done, piece.size());
    if (to) to->buffer->write(to->offset + done, piece);
    if (!to) std::memcpy(static_cast<char*>(target) + done, piece.data(), piece.size());
  }
  return state.fault;
}

template <class Element>
hipError_t fill(State& state, void* target, Element value, size_t count) {
  const std::vector<Element> run(std::min(count, kCopyStep), value);
  for (size_t done = 0; done < count; done += run.size()) {
    const size_t bytes = std::min(run.size(), count - done) * sizeof value;
    const hipError_t result =
        copy(state, static_cast<Element*>(target) + done, run.data(), bytes, hipMemcpyHostToDevice);
    if (result != hipSuccess) return result;
  }
  return hipSuccess;
}

hipError_t error_for(const Diagnostic& diagnostic) {
  if (diagnostic.verdict == Verdict::Unjudged) return hipErrorNotSupported;
  if (diagnostic.kind == FaultKind::OutOfBounds) return hipErrorIllegalAddress;
  return diagnostic.kind == FaultKind::Hang ? hipErrorLaunchTimeOut : hipErrorLaunchFailure;
}

std::span<const std::byte> arguments_in(void** extra) {
  const void* bytes = nullptr;
  size_t size = 0;
  for (; extra != nullptr && *extra != HIP_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER) bytes = extra[1];
    if (extra[0] == HIP_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const size_t*>(extra[1]);
  }
  return {static_cast<const std::byte*>(bytes), bytes != nullptr ? size : 0};
}

// What clang, and AITER by hand, pass to __hipRegisterFatBinary.
struct FatBinary {
  uint32_t magic;
  uint32_t version;
  const void* image;
};

}  // namespace
}  // namespace attest::standin

using namespace attest;
using namespace attest::standin;

extern "C" {

hipError_t hipInit(unsigned /*flags*/) {
  return serve([](State&) { return hipSuccess; }, hipErrorNoDevice);
}
hipError_t hipGetDeviceCount(int* count) {
  return serve([&](State&) { return answer(count, 1); }, hipErrorNoDevice);
}
hipError_t hipGetDevice(int* device) {
  return serve([&](State&) { return answer(device, 0); });
}
hipError_t hipSetDevice(int device) {
  return serve([&](State&) { return on_device_zero(device); });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return serve([&](State& state) {
    hipDeviceProp_t ours{};
    std::string("attest's executor").copy(ours.name, sizeof ours.name - 1);
    (state.machine.arch() + std::string(executor::kTargetFeatures)).copy(ours.gcnArchName, sizeof ours.gcnArchName - 1);
    ours.totalGlobalMem = SparseBuffer::kMaxSize;
    ours.sharedMemPerBlock = lds_bytes(state.machine);
    ours.multiProcessorCount = compute_units(state.machine);
    ours.warpSize = 64;
    ours.maxThreadsPerBlock = 1024;
    return device == 0 ? answer(properties, ours) : hipErrorInvalidDevice;
  });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return serve([&](State& state) {
    if (device != 0) return hipErrorInvalidDevice;
    if (attribute == hipDeviceAttributeMaxSharedMemoryPerBlock) return answer(value, lds_bytes(state.machine));
    if (attribute == hipDeviceAttributeMultiprocessorCount) return answer(value, compute_units(state.machine));
    if (attribute == hipDeviceAttributeWarpSize) return answer(value, 64);
    // AITER tells an MI308 by hipDeviceAttributePciChipId, which older headers lack. 0 is no MI308.
    if (attribute > hipDeviceAttributeAmdSpecificBegin) return answer(value, 0);
    return hipErrorInvalidValue;
  });
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }

const char* hipGetErrorString(hipError_t error) {
  static const std::map<hipError_t, const char*> kTexts{
      {hipSuccess, "no error"},
      {hipErrorInvalidValue, "invalid argument"},
      {hipErrorOutOfMemory, "out of memory"},
      {hipErrorNoDevice, "no device"},
      {hipErrorInvalidDevice, "invalid device ordinal"},
      {hipErrorInvalidImage, "the code object does not load"},
      {hipErrorNotFound, "named symbol not found"},
      {hipErrorIllegalAddress, "an illegal memory access was encountered"},
      {hipErrorLaunchTimeOut, "the kernel ran past its instruction budget"},
      {hipErrorLaunchFailure, "the kernel failed"},
      {hipErrorNotSupported, "the stand-in cannot run this"}};
  const auto found = kTexts.find(error);
  return found != kTexts.end() ? found->second : "unknown error";
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  return serve([&](State& state) {
    const auto address = bytes == 0 ? 0 : state.machine.allocate(bytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a device address is never dereferenced
    return address ? answer(pointer, reinterpret_cast<void*>(*address)) : hipErrorOutOfMemory;
  });
}
hipError_t hipFree(void* pointer) {
  return serve([&](State& state) {
    return pointer == nullptr || state.machine.release(address_of(pointer)) ? hipSuccess : hipErrorInvalidValue;
  });
}
hipError_t hipMemcpy(void* target, const void* source, size_t bytes, hipMemcpyKind kind) {
  return serve([&](State& state) { return copy(state, target, source, bytes, kind); });
}
hipError_t hipMemcpyAsync(void* target, const void* source, size_t bytes, hipMemcpyKind kind, hipStream_t /*stream*/) {
  return hipMemcpy(target, source, bytes, kind);
}
hipError_t hipMemset(void* target, int value, size_t bytes) {
  return serve([&](State& state) { return fill(state, target, static_cast<char>(value), bytes); });
}
hipError_t hipMemsetAsync(void* target, int value, size_t bytes, hipStream_t /*stream*/) {
  return hipMemset(target, value, bytes);
}
hipError_t hipMemsetD32Async(hipDeviceptr_t target, int value, size_t count, hipStream_t /*stream*/) {
  return serve([&](State& state) { return fill(state, target, value, count); });
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return serve(
      [&](State& state) {
        const std::string& arch = state.machine.arch();
        return answer(module, reinterpret_cast<hipModule_t>(new Module(code_at(image, arch), arch)));
      },
      hipErrorInvalidImage);
}
hipError_t hipModuleLoad(hipModule_t* module, const char* path) {
  return serve(
      [&](State& state) {
        return answer(module, reinterpret_cast<hipModule_t>(
                                  new Module(read_file(path, executor::kMaxBundleBytes), state.machine.arch())));
      },
      hipErrorInvalidImage);
}
hipError_t hipModuleUnload(hipModule_t module) {
  delete reinterpret_cast<Module*>(module);
  return hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* symbol) {
  return serve([&](State&) {
    Function* found = module != nullptr ? reinterpret_cast<Module*>(module)->find(symbol) : nullptr;
    return found != nullptr ? answer(function, reinterpret_cast<hipFunction_t>(found)) : hipErrorNotFound;
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds,
                                 hipStream_t /*stream*/, void** parameters, void** extra) {
  return serve([&](State& state) {
    if (function == nullptr) return hipErrorInvalidValue;
    if (parameters != nullptr) return hipErrorNotSupported;
    if (state.fault != hipSuccess) return state.fault;
    const auto& [code, symbol] = *reinterpret_cast<const Function*>(function);
    const auto bytes = arguments_in(extra);
    const auto failure = state.machine.run(
        {code, symbol, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds, {bytes.begin(), bytes.end()}});
    if (failure) state.fault = error_for(*failure);
    return hipSuccess;
  });
}

// NOLINTBEGIN(bugprone-reserved-identifier): these are the runtime's names
void* __hipRegisterFatBinary(const void* wrapper) {
  hipModule_t module = nullptr;
  return hipModuleLoadData(&module, static_cast<const FatBinary*>(wrapper)->image) == hipSuccess ? module : nullptr;
}
void __hipUnregisterFatBinary(void* module) { static_cast<void>(hipModuleUnload(static_cast<hipModule_t>(module))); }
void __hipRegisterFunction(void* module, const void* key, const char* symbol, ...) {
  static_cast<void>(serve([&](State& state) {
    state.registered[key] = module != nullptr ? static_cast<Module*>(module)->find(symbol) : nullptr;
    return hipSuccess;
  }));
}
// NOLINTEND(bugprone-reserved-identifier)

hipError_t hipGetFuncBySymbol(hipFunction_t* function, const void* key) {
  return serve([&](State& state) {
    Function* found = state.registered[key];
    return found != nullptr ? answer(function, reinterpret_cast<hipFunction_t>(found)) : hipErrorNotFound;
  });
}

hipError_t hipDeviceSynchronize() {
  return serve([](State& state) { return state.fault; });
}
hipError_t hipStreamCreate(hipStream_t* stream) { return answer(stream, nullptr); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) { return hipStreamCreate(stream); }
hipError_t hipStreamDestroy(hipStream_t /*stream*/) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t /*stream*/) { return hipDeviceSynchronize(); }
hipError_t hipLaunchHostFunc(hipStream_t /*stream*/, void (*function)(void*), void* data) {
  function(data);
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) { return answer(event, reinterpret_cast<hipEvent_t>(new Stopwatch)); }
hipError_t hipEventDestroy(hipEvent_t event) {
  delete reinterpret_cast<Stopwatch*>(event);
  return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t /*stream*/) {
  return answer(reinterpret_cast<Stopwatch*>(event), Stopwatch());
}
hipError_t hipEventSynchronize(hipEvent_t /*event*/) { return hipDeviceSynchronize(); }
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  const auto age = [](hipEvent_t event) { return reinterpret_cast<Stopwatch*>(event)->seconds(); };
  return answer(milliseconds, static_cast<float>(1000 * (age(start) - age(stop))));
}

}  // extern "C"
