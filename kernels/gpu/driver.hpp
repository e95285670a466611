// The few calls that attest needs from a GPU's runtime. HIP and CUDA differ in little but their names.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "attest/kernels/launch.hpp"

namespace attest::gpu {

using Address = uint64_t;

class DriverError : public std::runtime_error {
 public:
  enum class Cause : int32_t {
    Unavailable,  // attest's own limit: no library, no GPU, code that does not load
    OutOfMemory,
    RefusedLaunch,
    BadAddress,
    Crash,
    Hang,
  };

  DriverError(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }
  // Whether the runtime can do nothing further in the process in which this happened.
  bool is_fatal() const { return cause_ >= Cause::BadAddress; }

 private:
  Cause cause_;
};

struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_lds_bytes;
};

// Every call throws DriverError. All work goes to the default stream of the first visible GPU.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::string arch() = 0;
  virtual Address allocate(uint64_t bytes) = 0;
  virtual void release(Address address) = 0;
  virtual void upload(Address target, std::span<const char> bytes) = 0;
  virtual void download(std::span<char> bytes, Address source) = 0;
  virtual void copy(Address target, Address source, uint64_t bytes) = 0;
  virtual void* load_module(const std::string& image) = 0;
  virtual void* find_function(void* module, const std::string& symbol) = 0;
  virtual void launch(void* function, const LaunchShape& shape, std::span<char> arguments) = 0;
  virtual void wait() = 0;
};

// Each is defined only in a build that found the runtime's headers.
std::unique_ptr<Driver> open_hip_driver();
std::unique_ptr<Driver> open_cuda_driver();

}  // namespace attest::gpu
