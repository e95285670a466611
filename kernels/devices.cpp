#include "attest/kernels/architecture.hpp"
#include "attest/kernels/device.hpp"
#include "attest/kernels/gpu/gpu_device.hpp"
#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/executor.hpp"
#endif

namespace attest {
namespace {

std::unique_ptr<Device> open_cpu(const std::string& arch) {
  const Architecture* found = find_architecture(arch);
  if (found == nullptr) {
    throw InputError("unknown architecture '" + arch + "': the device cpu runs " + architecture_names());
  }
#ifdef ATTEST_HAS_EXECUTOR
  return executor::open_executor({.arch = found->id});
#else
  throw Unsupported("the device cpu needs LLVM 22, which this build lacks");
#endif
}

std::unique_ptr<Device> open_gpu(const std::string& runtime, const std::string& arch) {
  auto device = std::make_unique<gpu::GpuDevice>(runtime);
  if (device->arch() != arch)
    throw Unsupported("the device " + runtime + " is a " + device->arch() + ", not a " + arch);
  return device;
}

}  // namespace

std::unique_ptr<Device> open_device(const std::string& name, const std::string& arch) {
  if (name == "cpu") return open_cpu(arch);
  if (name == "hip" || name == "cuda") return open_gpu(name, arch);
  throw InputError("unknown device '" + name + "': the devices are cpu, hip and cuda");
}

}  // namespace attest
