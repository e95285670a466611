// Turns an engine's name on the command line into the engine.
#include <fmt/format.h>

#include <cstdlib>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/aiter/aiter_engine.hpp"
#include "attest/kernels/engines/builtin/builtin_engine.hpp"
#include "attest/kernels/engines/cudnn/cudnn_engine.hpp"
#include "attest/kernels/engines/exec/exec_engine.hpp"
#include "attest/kernels/engines/reference/reference_engine.hpp"
#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/engines/aiter/checkout_engine.hpp"
#include "attest/kernels/engines/host/host_engine.hpp"
#endif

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

std::pair<std::string, std::string> name_and_parameters(const std::string& spec) {
  const size_t colon = spec.find(':');
  return {spec.substr(0, colon), colon == std::string::npos ? "" : spec.substr(colon + 1)};
}

bool is_checkout(const std::string& name, const std::filesystem::path& folder) {
  std::error_code unreadable;
  return name == "aiter" && !folder.empty() && std::filesystem::exists(folder / "hsa", unreadable);
}

std::unique_ptr<Engine> open_host_code([[maybe_unused]] const std::string& spec,
                                       [[maybe_unused]] const std::string& arch) {
#ifdef ATTEST_HAS_EXECUTOR
  const auto [name, parameters] = name_and_parameters(spec);
  return name == "python" ? open_python_engine(parameters, arch) : open_aiter_checkout(parameters, arch);
#else
  throw Unsupported("a library's own host code runs on the executor, and that needs LLVM 22, which this build lacks");
#endif
}

}  // namespace

// By a list of what is safe, rather than of what is not.
bool runs_foreign_code(const std::string& spec) {
  const auto [name, parameters] = name_and_parameters(spec);
  return (name != "builtin" && name != "reference" && name != "aiter") || is_checkout(name, parameters);
}

std::unique_ptr<Engine> open_engine(const std::string& spec, const std::string& arch) {
  const auto [name, parameters] = name_and_parameters(spec);
  if (name == "python" || is_checkout(name, parameters)) return open_host_code(spec, arch);
  if (name == "builtin") return open_builtin_engine(parameters, arch);
  if (name == "aiter") return open_aiter_engine(aiter_folder(parameters), arch);
  if (spec == "reference") return open_reference_engine(arch);
  if (spec == "cudnn") return open_cudnn();
  if (name == "exec") return open_exec_engine(parameters, arch);
  throw InputError(fmt::format("--engine: \"{}\" is not an engine; `attest --help` lists them", spec));
}

}  // namespace attest
