#include "attest/kernels/device.hpp"
#include "attest/reference/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/executor.hpp"
#endif

namespace attest {
namespace {

std::unique_ptr<Device> open_cpu(const std::string& arch) {
  if (arch != "gfx942" && arch != "gfx950") {
    throw InputError("unknown architecture '" + arch + "': the device cpu runs gfx942 and gfx950");
  }
#ifdef ATTEST_HAS_EXECUTOR
  return executor::open_executor({.arch = arch == "gfx950" ? executor::Arch::Gfx950 : executor::Arch::Gfx942});
#else
  throw Unsupported("the device cpu needs LLVM 22, which this build lacks");
#endif
}

}  // namespace

std::unique_ptr<Device> open_device(const std::string& name, const std::string& arch) {
  if (name == "cpu") return open_cpu(arch);
  throw InputError("unknown device '" + name + "'");
}

}  // namespace attest
