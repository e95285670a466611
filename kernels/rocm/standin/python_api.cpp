// What Python programs need beside HIP: PyTorch's allocator, and a line from attest's Python package to attest.
#include <cstdio>
#include <new>

#include "attest/kernels/rocm/standin/heap.hpp"
#include "attest/kernels/rocm/standin/runtime.hpp"

using namespace attest::standin;

// Where the stand-in is preloaded, these take the place of PyTorch's own, and so every tensor is in device memory.
namespace c10 {

void* alloc_cpu(size_t bytes) {
  void* const memory = bytes == 0 ? nullptr : Heap::instance().allocate(bytes);
  if (bytes > 0 && memory == nullptr) {
    serve([&] { return lack("room for a tensor of " + std::to_string(bytes) + " bytes"); });
    throw std::bad_alloc();
  }
  return memory;
}

void free_cpu(void* pointer) {
  if (pointer != nullptr) Heap::instance().release(pointer);
}

}  // namespace c10

// Sends a JSON object with the list of allocations, and returns the answer, or null. The answer lasts until the
// thread's next call.
extern "C" const char* attest_ask(const char* request) {
  thread_local std::string text;
  const Status status = serve([&] {
    const nlohmann::json reply = ask({nlohmann::json::parse(request), Heap::instance().blocks()}).head;
    if (reply.contains("poison")) Heap::instance().set_poison(reply["poison"]);
    text = reply.dump();
    return Status::Success;
  });
  return status == Status::Success ? text.c_str() : nullptr;
}
