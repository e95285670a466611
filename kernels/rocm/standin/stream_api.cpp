// Streams and events, which order nothing because every call completes before it returns.
#include <atomic>
#include <chrono>

#include "attest/kernels/rocm/standin/runtime.hpp"

using namespace attest::standin;
using Event = std::chrono::steady_clock::time_point;

// NOLINTBEGIN(readability-identifier-naming): these are the runtime's names
extern "C" {

Status hipDeviceSynchronize() { return serve(take_fault); }
Status hipDeviceReset() { return hipDeviceSynchronize(); }

Status hipStreamCreate(uintptr_t* stream) {
  static std::atomic<uintptr_t> next = 16;  // the first few handles have meanings of their own
  return answer(stream, next++);
}
Status hipStreamCreateWithFlags(uintptr_t* stream, unsigned /*flags*/) { return hipStreamCreate(stream); }
Status hipStreamCreateWithPriority(uintptr_t* stream, unsigned /*flags*/, int /*priority*/) {
  return hipStreamCreate(stream);
}
Status hipStreamDestroy(void* /*stream*/) { return Status::Success; }
Status hipStreamSynchronize(void* /*stream*/) { return hipDeviceSynchronize(); }
Status hipStreamQuery(void* /*stream*/) { return hipDeviceSynchronize(); }
Status hipStreamWaitEvent(void* /*stream*/, Event* /*event*/, unsigned /*flags*/) { return Status::Success; }
// Beginning a capture is among the calls that the stand-in lacks.
Status hipStreamIsCapturing(void* /*stream*/, int* state) { return answer(state, 0); }
Status hipLaunchHostFunc(void* /*stream*/, void (*function)(void*), void* data) {
  function(data);
  return Status::Success;
}
Status hipStreamAddCallback(void* stream, void (*function)(void*, Status, void*), void* data, unsigned /*flags*/) {
  function(stream, Status::Success, data);
  return Status::Success;
}

Status hipEventCreate(Event** event) { return event != nullptr ? answer(event, new Event) : Status::InvalidValue; }
Status hipEventCreateWithFlags(Event** event, unsigned /*flags*/) { return hipEventCreate(event); }
Status hipEventDestroy(Event* event) {
  delete event;
  return Status::Success;
}
Status hipEventRecord(Event* event, void* /*stream*/) { return answer(event, Event::clock::now()); }
Status hipEventSynchronize(Event* /*event*/) { return hipDeviceSynchronize(); }
Status hipEventQuery(Event* /*event*/) { return hipDeviceSynchronize(); }
Status hipEventElapsedTime(float* milliseconds, const Event* start, const Event* stop) {
  if (start == nullptr || stop == nullptr) return Status::InvalidValue;
  return answer(milliseconds, std::chrono::duration<float, std::milli>(*stop - *start).count());
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
