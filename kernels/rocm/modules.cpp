#include "attest/kernels/rocm/modules.hpp"

#include <fmt/format.h>
#include <llvm/Demangle/Demangle.h>

#include <nlohmann/json.hpp>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/executor/code_file.hpp"
#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::rocm {
namespace {

// A template's arguments can fill pages, so a hash stands for them.
std::string name_of_kernel(const std::string& symbol) {
  llvm::ItaniumPartialDemangler demangler;
  if (demangler.partialDemangle(symbol.c_str()) || !demangler.isFunction()) return symbol;
  const std::unique_ptr<char, void (*)(void*)> full(demangler.getFunctionName(nullptr, nullptr), std::free);
  const std::string name = full.get();
  const size_t arguments = name.find('<');
  return arguments == std::string::npos ? name : fmt::format("{}<{}>", name.substr(0, arguments), short_hash(name));
}

}  // namespace

nlohmann::json Modules::load(std::string image) {
  if (is_offload_bundle(image)) image = executor::unbundle(image, arch_.name);
  const executor::CodeFile file = executor::read_code_file(image);
  if (file.arch != arch_.name)
    throw InputError(fmt::format("the code object is for {}, not {}", file.arch, arch_.name));
  const std::string hash = Hasher().add(image).hex();
  modules_.try_emplace(hash, Module{std::move(image), file.kernels.size()});
  nlohmann::json kernels = nlohmann::json::object();
  for (const executor::KernelInfo& kernel : file.kernels) {
    kernels[kernel.symbol] = {{"arguments", kernel.arguments},
                              {"block_size", kernel.max_block_size},
                              {"lds_bytes", kernel.lds_bytes},
                              {"private_bytes", kernel.private_bytes},
                              {"registers", kernel.vector_registers}};
  }
  return {{"module", hash}, {"kernels", std::move(kernels)}};
}

std::shared_ptr<const CodeObject> Modules::code(const std::string& module, const std::string& symbol) {
  Module& found = modules_.at(module);
  std::shared_ptr<const CodeObject>& code = found.code[symbol];
  if (code) return code;
  const bool is_alone = found.kernels == 1;
  code = std::make_shared<const CodeObject>(CodeObject{name_of_kernel(symbol), found.image,
                                                       is_alone ? module : Hasher().add(module).add(symbol).hex(),
                                                       is_alone ? "" : symbol});
  return code;
}

}  // namespace attest::rocm
