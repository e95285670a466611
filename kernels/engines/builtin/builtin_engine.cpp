#include "attest/kernels/engines/builtin/builtin_engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "attest/kernels/engines/builtin/launcher.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"
#include "device_code/builtin_clean.hpp"
#include "device_code/builtin_hooked.hpp"

namespace attest {
namespace builtin {
namespace {

struct Kernel {
  DataType type;
  const char* symbol;

  std::string name() const { return std::string("builtin/") + symbol; }
};

constexpr std::array<Kernel, 3> kKernels{
    {{DataType::BFloat16, "fwd_bf16"}, {DataType::Half, "fwd_fp16"}, {DataType::Float, "fwd_fp32"}}};

// Any sizes up to the limit are served. These are the common ones, and some that end inside an octet or a step.
constexpr std::array<std::pair<int64_t, int64_t>, 14> kHeadSizes{{{1, 1},
                                                                  {8, 8},
                                                                  {16, 16},
                                                                  {13, 35},
                                                                  {32, 32},
                                                                  {40, 24},
                                                                  {20, 64},
                                                                  {64, 64},
                                                                  {64, 32},
                                                                  {80, 80},
                                                                  {96, 128},
                                                                  {128, 128},
                                                                  {192, 128},
                                                                  {256, 256}}};

KernelProfile profile_of(const Kernel& kernel) {
  KernelProfile profile{.name = kernel.name(),
                        .optional = served_features(),
                        .types = {kernel.type},
                        .query_tile = kQueryTile,
                        .key_tile = kTile};
  for (const auto& [qk, v] : kHeadSizes) {
    if (std::max(qk, v) <= max_head_size(size_of(kernel.type))) profile.head_sizes.emplace_back(qk, v);
  }
  return profile;
}

class BuiltinEngine : public Engine {
 public:
  BuiltinEngine(std::string arch, std::vector<const PlantedFault*> faults, uint32_t rare_fault, Router router)
      : arch_(std::move(arch)), faults_(std::move(faults)), rare_fault_(rare_fault), router_(std::move(router)) {
    const std::string_view image =
        faults_.empty() && rare_fault == 0 ? device_code::builtin_clean(arch_) : device_code::builtin_hooked(arch_);
    if (image.empty()) return;
    const std::string image_hash = Hasher().add(image).hex();
    route_hash_ = image_hash;
    for (const PlantedFault* fault : faults_) route_hash_ = Hasher().add(route_hash_).add(fault->name).hex();
    if (rare_fault != 0) route_hash_ = Hasher().add(route_hash_).add(std::to_string(rare_fault)).hex();
    for (const Kernel& kernel : kKernels) {
      // One object per kernel, because devices report coverage and findings by the object's name.
      const std::string hash = Hasher().add(image_hash).add(kernel.symbol).hex();
      code_.push_back(std::make_shared<const CodeObject>(
          CodeObject{kernel.name(), std::string(image), hash, std::string(kernel.symbol)}));
    }
  }

  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> profiles;
    if (!code_.empty()) std::transform(kKernels.begin(), kKernels.end(), std::back_inserter(profiles), profile_of);
    return profiles;
  }

  Routing route(const Problem& problem) const override {
    if (code_.empty()) return Decline{"arch", fmt::format("{} is neither gfx942 nor gfx950", arch_)};
    const RouterAnswer answer = router_(problem);
    if (const auto* decline = std::get_if<Decline>(&answer)) return *decline;
    const Kernel& kernel = kKernels[kernel_index(problem)];
    return Route{{{kernel.name(), route_hash_}}, Numerics{.weights = kernel.type}};
  }

  Plan plan(const Problem& problem, const TensorData* /*data*/, const Sample& sample) const override {
    Call call = prepare_call(problem, std::get<Dispatch>(router_(problem)));
    for (const PlantedFault* fault : faults_) plant(fault->id, problem, call);
    call.arguments.rare_fault = rare_fault_;
    Plan plan{.launches = {to_launch(problem, call, sample)}};
    const size_t index = kernel_index(problem);
    plan.launches[0].code = code_.at(index);
    plan.launches[0].symbol = kKernels[index].symbol;
    if (call.arguments.tickets != 0) plan.scratch.push_back({"tickets", zeroed_counter()});
    return plan;
  }

 private:
  static size_t kernel_index(const Problem& problem) {
    const auto serves = [&](const Kernel& kernel) { return kernel.type == problem.layout(Port::Q).type; };
    return std::find_if(kKernels.begin(), kKernels.end(), serves) - kKernels.begin();
  }

  static SparseBuffer zeroed_counter() {
    SparseBuffer counter(sizeof(int32_t));
    write_bits(counter, DataType::Int32, 0, 0);
    return counter;
  }

  std::string arch_;
  std::vector<const PlantedFault*> faults_;
  uint32_t rare_fault_;
  Router router_;
  std::string route_hash_;
  std::vector<std::shared_ptr<const CodeObject>> code_;  // as kKernels; empty for an unknown architecture
};

const PlantedFault* fault_named(std::string_view name) {
  std::string known;
  for (const PlantedFault& fault : planted_faults()) {
    if (fault.name == name) return &fault;
    known += fmt::format("\n  {:<27}{}", fault.name, fault.description);
  }
  throw InputError(fmt::format("engine builtin: no fault is named '{}'. The faults are:{}", name, known));
}

// 0 unless the parameters name one.
uint32_t rare_fault_from(std::string_view parameters) {
  if (!parameters.starts_with("rare=")) return 0;
  for (uint32_t fault = 1; fault <= kRareFaults; ++fault) {
    if (parameters == fmt::format("rare={}", fault)) return fault;
  }
  throw InputError(
      fmt::format("engine builtin: '{}': the rare faults are numbered from 1 to {}", parameters, kRareFaults));
}

std::vector<const PlantedFault*> faults_from(std::string_view parameters) {
  if (parameters.empty()) return {};
  constexpr std::string_view kKey = "fault=";
  if (!parameters.starts_with(kKey)) {
    throw InputError(fmt::format("engine builtin: '{}' is not of the form fault=NAME or fault=NAME+NAME", parameters));
  }
  std::vector<const PlantedFault*> faults;
  for (const auto name : std::views::split(parameters.substr(kKey.size()), '+')) {
    faults.push_back(fault_named({name.begin(), name.end()}));
  }
  if (faults.empty()) fault_named("");
  return faults;
}

}  // namespace
}  // namespace builtin

std::unique_ptr<Engine> open_builtin_engine(const std::string& parameters, const std::string& arch,
                                            builtin::Router router) {
  const uint32_t rare_fault = builtin::rare_fault_from(parameters);
  auto faults = builtin::faults_from(rare_fault == 0 ? parameters : "");
  if (device_code::builtin_clean("gfx942").empty()) {
    throw Unsupported("engine builtin: this build has no device code; install clang 22 and lld 22 and configure again");
  }
  return std::make_unique<builtin::BuiltinEngine>(arch, std::move(faults), rare_fault, std::move(router));
}

}  // namespace attest
