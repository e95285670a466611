// The calls that allocate, copy and fill memory.
#include <algorithm>

#include "attest/kernels/rocm/standin/heap.hpp"
#include "attest/kernels/rocm/standin/runtime.hpp"

namespace attest::standin {
namespace {

enum Direction { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice };

// False if the bytes are not all in one allocation, unless they may be the host's. attest checks a case's tensors.
bool prepare(const void* pointer, size_t bytes, bool is_on_device) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  if (!is_device_pointer(pointer)) return !is_on_device && pointer != nullptr;
  if (address < rocm::kHeapBegin) return true;
  const auto block = Heap::instance().find(pointer);
  if (!block || bytes > block->address + block->size - address) return false;
  if (block->poison != 0) Heap::instance().file().poison_untouched(address, address + bytes, block->poison);
  return true;
}

Status misuse(const std::string& call, size_t bytes) {
  ask({{{"op", "misuse"}, {"what", call + " of " + std::to_string(bytes) + " bytes lies in no one allocation"}}});
  return Status::InvalidValue;
}

// What happens to device memory between launches is part of a route. False if only the route is wanted.
bool announce(const std::string& call, const void* target, const void* source, size_t bytes, int64_t value = 0) {
  if (!device_facts().at("wants_steps")) return true;
  const auto place = [](const void* pointer) {
    return is_device_pointer(pointer) ? "@" + std::to_string(reinterpret_cast<uint64_t>(pointer)) : "host";
  };
  const std::string step = call + "(" + place(target) + "," +
                           (source != nullptr ? place(source) : std::to_string(value)) + "," + std::to_string(bytes) +
                           ")";
  return ask({{{"op", "step"}, {"text", step}, {"bytes", bytes}}, Heap::instance().blocks()})
      .head.value("perform", true);
}

template <class Element>
Status fill(void* target, Element value, size_t count) {
  return serve([&] {
    if (count == 0 || !announce("memset", target, nullptr, count * sizeof value, value)) return Status::Success;
    if (!prepare(target, count * sizeof value, true)) return misuse("a hipMemset", count * sizeof value);
    std::fill_n(static_cast<Element*>(target), count, value);
    return take_fault();
  });
}

}  // namespace
}  // namespace attest::standin

using namespace attest::standin;

// NOLINTBEGIN(readability-identifier-naming): these are the runtime's names
extern "C" {

Status hipMalloc(void** pointer, size_t bytes) {
  return serve(
      [&] {
        void* const memory = bytes == 0 ? nullptr : Heap::instance().allocate(bytes);
        return bytes == 0 || memory != nullptr ? answer(pointer, memory) : Status::OutOfMemory;
      },
      Status::OutOfMemory);
}
Status hipMallocAsync(void** pointer, size_t bytes, void* /*stream*/) { return hipMalloc(pointer, bytes); }
Status hipMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) { return hipMalloc(pointer, bytes); }
Status hipExtMallocWithFlags(void** pointer, size_t bytes, unsigned /*flags*/) { return hipMalloc(pointer, bytes); }
Status hipHostMalloc(void** pointer, size_t bytes, unsigned /*flags*/) { return hipMalloc(pointer, bytes); }
Status hipHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) { return hipMalloc(pointer, bytes); }

Status hipFree(void* pointer) {
  return serve(
      [&] { return pointer == nullptr || Heap::instance().release(pointer) ? Status::Success : Status::InvalidValue; });
}
Status hipFreeAsync(void* pointer, void* /*stream*/) { return hipFree(pointer); }
Status hipHostFree(void* pointer) { return hipFree(pointer); }

Status hipHostRegister(void* pointer, size_t /*bytes*/, unsigned /*flags*/) {
  return serve(
      [&] { return is_device_pointer(pointer) ? Status::Success : lack("hipHostRegister of ordinary memory"); });
}
Status hipHostUnregister(void* pointer) { return is_device_pointer(pointer) ? Status::Success : Status::InvalidValue; }
Status hipHostGetDevicePointer(void** on_device, void* pointer, unsigned /*flags*/) {
  return is_device_pointer(pointer) ? answer(on_device, pointer) : Status::InvalidValue;
}
Status hipPointerGetAttribute(void* value, int attribute, void* pointer) {
  constexpr int kDevicePointer = 3;
  return serve([&] {
    if (attribute != kDevicePointer) return lack("the pointer attribute " + std::to_string(attribute));
    return hipHostGetDevicePointer(static_cast<void**>(value), pointer, 0);
  });
}

Status hipMemcpy(void* target, const void* source, size_t bytes, int direction) {
  return serve([&] {
    if (bytes == 0 || !announce("memcpy", target, source, bytes)) return Status::Success;
    if (!prepare(target, bytes, direction == kHostToDevice || direction == kDeviceToDevice) ||
        !prepare(source, bytes, direction == kDeviceToHost || direction == kDeviceToDevice)) {
      return misuse("a hipMemcpy", bytes);
    }
    std::memmove(target, source, bytes);
    return take_fault();
  });
}
Status hipMemcpyAsync(void* target, const void* source, size_t bytes, int direction, void* /*stream*/) {
  return hipMemcpy(target, source, bytes, direction);
}
Status hipMemcpyWithStream(void* target, const void* source, size_t bytes, int direction, void* /*stream*/) {
  return hipMemcpy(target, source, bytes, direction);
}
Status hipMemcpyHtoD(void* target, const void* source, size_t bytes) {
  return hipMemcpy(target, source, bytes, kHostToDevice);
}
Status hipMemcpyDtoH(void* target, const void* source, size_t bytes) {
  return hipMemcpy(target, source, bytes, kDeviceToHost);
}
Status hipMemcpyDtoD(void* target, const void* source, size_t bytes) {
  return hipMemcpy(target, source, bytes, kDeviceToDevice);
}

Status hipMemset(void* target, int value, size_t bytes) { return fill(target, static_cast<uint8_t>(value), bytes); }
Status hipMemsetAsync(void* target, int value, size_t bytes, void* /*stream*/) {
  return hipMemset(target, value, bytes);
}
Status hipMemsetD8(void* target, uint8_t value, size_t count) { return fill(target, value, count); }
Status hipMemsetD16(void* target, uint16_t value, size_t count) { return fill(target, value, count); }
Status hipMemsetD32(void* target, int value, size_t count) { return fill(target, value, count); }
Status hipMemsetD8Async(void* target, uint8_t value, size_t count, void* /*stream*/) {
  return fill(target, value, count);
}
Status hipMemsetD16Async(void* target, uint16_t value, size_t count, void* /*stream*/) {
  return fill(target, value, count);
}
Status hipMemsetD32Async(void* target, int value, size_t count, void* /*stream*/) { return fill(target, value, count); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
