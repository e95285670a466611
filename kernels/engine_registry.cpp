// Turns an engine's name on the command line into the engine.
#include <fmt/core.h>

#include <cstdlib>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/aiter/aiter_engine.hpp"
#include "attest/kernels/engines/builtin/builtin_engine.hpp"
#include "attest/kernels/engines/cudnn/cudnn_engine.hpp"
#include "attest/kernels/engines/exec/exec_engine.hpp"
#include "attest/kernels/engines/reference/reference_engine.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

std::string aiter_folder(const std::string& given) {
  if (!given.empty()) return given;
  const char* folder = std::getenv("AITER_ASM_DIR");
  if (folder == nullptr || *folder == '\0') {
    throw InputError("--engine aiter: name AITER's hsa/ folder as aiter:DIR, or set AITER_ASM_DIR");
  }
  return folder;
}

std::unique_ptr<Engine> open_cudnn() {
#ifdef ATTEST_HAS_CUDNN
  return open_cudnn_engine();
#else
  throw Unsupported("engine cudnn: configure the build with -DATTEST_CUDNN_FRONTEND=DIR (see docs/gpu.md)");
#endif
}

}  // namespace

std::unique_ptr<Engine> open_engine(const std::string& spec, const std::string& arch) {
  const size_t colon = spec.find(':');
  const std::string name = spec.substr(0, colon);
  const std::string parameters = colon == std::string::npos ? "" : spec.substr(colon + 1);
  if (name == "builtin") return open_builtin_engine(parameters, arch);
  if (name == "aiter") return open_aiter_engine(aiter_folder(parameters), arch);
  if (spec == "reference") return open_reference_engine(arch);
  if (spec == "cudnn") return open_cudnn();
  if (name == "exec") return open_exec_engine(parameters, arch);
  throw InputError(fmt::format("--engine: \"{}\" is not an engine; `attest --help` lists them", spec));
}

}  // namespace attest
