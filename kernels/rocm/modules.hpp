// The code that programs have loaded.
#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "attest/kernels/architecture.hpp"
#include "attest/kernels/launch.hpp"

namespace attest::rocm {

class Modules {
 public:
  explicit Modules(const Architecture& arch) : arch_(arch) {}

  // `image` is an ELF file or an offload bundle. Returns what the stand-in needs to know: the module's key and its
  // kernels. Throws InputError unless it holds code for the architecture.
  nlohmann::json load(std::string image);

  // Named after the kernel. Throws std::out_of_range for a module that was not loaded.
  std::shared_ptr<const CodeObject> code(const std::string& module, const std::string& symbol);

 private:
  struct Module {
    std::string image;
    size_t kernels = 0;
    std::map<std::string, std::shared_ptr<const CodeObject>> code;  // by symbol
  };

  const Architecture& arch_;
  std::map<std::string, Module> modules_;  // by hash
};

}  // namespace attest::rocm
