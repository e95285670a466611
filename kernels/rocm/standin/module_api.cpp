// The calls that load code and launch it.
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "attest/kernels/rocm/standin/heap.hpp"
#include "attest/kernels/rocm/standin/image.hpp"
#include "attest/kernels/rocm/standin/runtime.hpp"

namespace attest::standin {
namespace {

using Dim3 = std::array<uint32_t, 3>;

class Module;

struct Function {
  Module* module;
  std::string symbol;
};

// attest reads the image when it is first needed, since a library registers many that it never launches.
class Module {
 public:
  explicit Module(const void* image) : registered_(image) {}
  explicit Module(std::string image) : image_(std::move(image)) {}

  // Throws std::runtime_error if the image does not load.
  const nlohmann::json& facts() {
    if (loaded_on_ == connection_number()) return facts_;
    if (registered_ != nullptr && image_.empty()) image_ = image_at(registered_);
    facts_ = ask({{{"op", "load"}}, image_}).head;
    loaded_on_ = connection_number();
    return facts_;
  }

  bool has(const std::string& symbol) { return facts().at("kernels").contains(symbol); }
  Function* function(const std::string& symbol) { return &functions_.try_emplace(symbol, this, symbol).first->second; }

 private:
  const void* registered_ = nullptr;
  std::string image_;
  uint64_t loaded_on_ = 0;
  nlohmann::json facts_;
  std::map<std::string, Function> functions_;
};

const nlohmann::json& facts_of(const Function& function) {
  return function.module->facts().at("kernels").at(function.symbol);
}

// By the address of a kernel's host stub. Never destroyed, like the connection.
std::map<const void*, Function*>& registered() {
  static auto* const functions = new std::map<const void*, Function*>;
  return *functions;
}

Function* find_registered(const void* key) {
  const auto found = registered().find(key);
  return found != registered().end() && found->second->module->has(found->second->symbol) ? found->second : nullptr;
}

Status load(Module** handle, const std::function<std::string()>& read) {
  return serve(
      [&] {
        auto module = std::make_unique<Module>(read());
        module->facts();
        return handle != nullptr ? answer(handle, module.release()) : Status::InvalidValue;
      },
      Status::InvalidImage);
}

// The block that HIP_LAUNCH_PARAM_BUFFER_POINTER names.
std::string arguments_in(void** extra) {
  constexpr uintptr_t kPointer = 1;
  constexpr uintptr_t kSize = 2;
  constexpr uintptr_t kEnd = 3;
  const char* bytes = nullptr;
  size_t size = 0;
  for (; extra != nullptr && *extra != nullptr && reinterpret_cast<uintptr_t>(*extra) != kEnd; extra += 2) {
    if (reinterpret_cast<uintptr_t>(*extra) == kPointer) bytes = static_cast<const char*>(extra[1]);
    if (reinterpret_cast<uintptr_t>(*extra) == kSize) size = *static_cast<const size_t*>(extra[1]);
  }
  return bytes != nullptr ? std::string(bytes, size) : "";
}

// Laid out as the code object's metadata says.
std::string arguments_from(const Function& function, void** parameters) {
  std::string bytes;
  for (const auto& [offset, size] : facts_of(function).at("arguments").get<std::vector<std::pair<size_t, size_t>>>()) {
    bytes.resize(std::max(bytes.size(), offset + size));
    std::memcpy(bytes.data() + offset, *parameters++, size);
  }
  return bytes;
}

Status launch(const Function* function, const Dim3& grid, const Dim3& block, size_t lds, void** parameters,
              void** extra) {
  if (function == nullptr) return Status::InvalidDeviceFunction;
  const std::string arguments = parameters != nullptr ? arguments_from(*function, parameters) : arguments_in(extra);
  const nlohmann::json head = {{"op", "launch"},
                               {"module", function->module->facts().at("module")},
                               {"symbol", function->symbol},
                               {"grid", grid},
                               {"block", block},
                               {"lds", lds},
                               {"argument_bytes", arguments.size()}};
  set_fault(ask({head, arguments + Heap::instance().blocks()}).head.at("status"));
  return Status::Success;
}

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

// HIP_LAUNCH_CONFIG and hipLaunchConfig_t, which differ in the width of the LDS.
template <class LdsBytes>
struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  LdsBytes lds;
  void* stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

template <class LdsBytes>
Status launch(const Function* function, const LaunchConfig<LdsBytes>& config, void** parameters, void** extra) {
  constexpr int kCooperative = 2;
  constexpr int kCluster = 4;
  for (const LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    const auto& [first, second, third] = std::tie(attribute.value[0], attribute.value[1], attribute.value[2]);
    const bool is_idle = attribute.id == 0 || (attribute.id == kCooperative && first == 0) ||
                         (attribute.id == kCluster && first == 1 && second == 1 && third == 1);
    if (!is_idle) return lack("the launch attribute " + std::to_string(attribute.id));
  }
  return launch(function, config.grid, config.block, config.lds, parameters, extra);
}

// What clang, and AITER by hand, pass to __hipRegisterFatBinary.
struct FatBinary {
  uint32_t magic;
  uint32_t version;
  const void* image;
};

// Between <<<...>>> and the kernel's host stub.
thread_local std::vector<LaunchConfig<size_t>> pushed_configs;

}  // namespace
}  // namespace attest::standin

using namespace attest::standin;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are the runtime's names
extern "C" {

Status hipModuleLoadData(void* module, const void* image) {
  return load(static_cast<Module**>(module), [&] { return image_at(image); });
}
Status hipModuleLoadDataEx(void* module, const void* image, unsigned /*count*/, void* /*options*/, void** /*values*/) {
  return hipModuleLoadData(module, image);
}
Status hipModuleLoad(void* module, const char* path) {
  return load(static_cast<Module**>(module), [&] {
    const std::ifstream file(path, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), path);
    return (std::ostringstream() << file.rdbuf()).str();
  });
}
Status hipModuleUnload(void* module) {
  return serve([&] {
    std::erase_if(registered(), [&](const auto& entry) { return entry.second->module == module; });
    delete static_cast<Module*>(module);
    return Status::Success;
  });
}
Status hipModuleGetFunction(void** function, void* handle, const char* symbol) {
  return serve([&] {
    auto* const module = static_cast<Module*>(handle);
    return module != nullptr && module->has(symbol) ? answer(function, module->function(symbol)) : Status::NotFound;
  });
}

Status hipFuncGetAttribute(int* value, int attribute, const void* function) {
  constexpr std::array<const char*, 5> kFacts{"block_size", "lds_bytes", nullptr, "private_bytes", "registers"};
  return serve([&] {
    if (function == nullptr) return Status::InvalidValue;
    if (attribute < 0 || attribute >= std::ssize(kFacts) || kFacts.at(attribute) == nullptr) {
      return lack("the function attribute " + std::to_string(attribute));
    }
    return answer(value, facts_of(*static_cast<const Function*>(function)).at(kFacts.at(attribute)).get<int>());
  });
}
// It raises limits that AMD's GPUs do not have.
Status hipFuncSetAttribute(const void* /*key*/, int /*attribute*/, int /*value*/) { return Status::Success; }

Status hipModuleLaunchKernel(const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned lds, void* /*stream*/, void** parameters,
                             void** extra) {
  return serve([&] {
    return launch(static_cast<const Function*>(function), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds,
                  parameters, extra);
  });
}
Status hipDrvLaunchKernelEx(const void* config, const void* function, void** parameters, void** extra) {
  return serve([&] {
    return launch(static_cast<const Function*>(function), *static_cast<const LaunchConfig<unsigned>*>(config),
                  parameters, extra);
  });
}
Status hipLaunchKernel(const void* key, Dim3 grid, Dim3 block, void** parameters, size_t lds, void* /*stream*/) {
  return serve([&] { return launch(find_registered(key), grid, block, lds, parameters, nullptr); },
               Status::InvalidImage);
}
Status hipLaunchKernelExC(const void* config, const void* key, void** parameters) {
  return serve(
      [&] {
        return launch(find_registered(key), *static_cast<const LaunchConfig<size_t>*>(config), parameters, nullptr);
      },
      Status::InvalidImage);
}
Status __hipPushCallConfiguration(Dim3 grid, Dim3 block, size_t lds, void* stream) {
  pushed_configs.push_back({grid, block, lds, stream});
  return Status::Success;
}
Status __hipPopCallConfiguration(Dim3* grid, Dim3* block, size_t* lds, void** stream) {
  if (pushed_configs.empty()) return Status::InvalidValue;
  const LaunchConfig<size_t>& config = pushed_configs.back();
  std::tie(*grid, *block, *lds, *stream) = std::tie(config.grid, config.block, config.lds, config.stream);
  pushed_configs.pop_back();
  return Status::Success;
}

void* __hipRegisterFatBinary(const void* wrapper) { return new Module(static_cast<const FatBinary*>(wrapper)->image); }
void __hipUnregisterFatBinary(void* module) { hipModuleUnload(module); }
void __hipRegisterFunction(void* module, const void* key, const char* symbol, ...) {
  serve([&] {
    registered()[key] = static_cast<Module*>(module)->function(symbol);
    return Status::Success;
  });
}
// Kernels read a variable from their code object. The calls through which the host reaches it are lacking.
void __hipRegisterVar(void* /*module*/, ...) {}

Status hipGetFuncBySymbol(void** function, const void* key) {
  return serve(
      [&] {
        Function* const found = find_registered(key);
        return found != nullptr ? answer(function, found) : Status::NotFound;
      },
      Status::InvalidImage);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
