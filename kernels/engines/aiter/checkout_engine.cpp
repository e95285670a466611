#include "attest/kernels/engines/aiter/checkout_engine.hpp"

#include <algorithm>

#include "attest/kernels/engines/aiter/aiter_engine.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/host/host_engine.hpp"
#include "attest/kernels/rocm/environment.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest {
namespace {

using aiter::kLauncher;

constexpr int kMi308ChipId = 0x74A2;

// Plain requests with what the kernel says that it needs, at lengths for which AITER's Python prefers assembly.
std::vector<Blueprint> plain_requests(const KernelProfile& profile) {
  using enum Feature;
  const Features needs = profile.required;
  Blueprint blueprint{.features = needs, .type = profile.types.front(), .options = profile.options};
  if (!profile.output_types.empty()) blueprint.output_type = profile.output_types.front();
  blueprint.features.set(Stats, needs.has(Stats) || (profile.optional.has(Stats) && !needs.has(Descale)));
  blueprint.encodings = profile.encodings;
  if (!profile.page_sizes.empty()) blueprint.k_paging = blueprint.v_paging = Paging{profile.page_sizes.front()};
  blueprint.q_heads = profile.group_sizes.empty() ? 1 : profile.group_sizes.back();
  std::tie(blueprint.qk_dim, blueprint.v_dim) = profile.head_sizes.back();
  blueprint.attributes.scale = 1 / std::sqrt(static_cast<float>(blueprint.qk_dim));
  blueprint.attributes.diagonal_alignment = Diagonal::BottomRight;
  if (needs.has(Causal)) blueprint.attributes.right_bound = 0;
  if (needs.has(Window)) blueprint.attributes.left_bound = 9;
  for (const Port port : {Port::Q, Port::K, Port::V, Port::O, Port::DO}) {
    blueprint.arrangements[port] = {.order = AxisOrder::BSHD};
  }
  std::vector<Blueprint> requests;
  for (const auto& [queries, keys] : {std::pair<int64_t, int64_t>{272, 400}, {512, 512}, {136, 200}, {192, 192}}) {
    blueprint.max_queries = profile.query_limit > 0 ? profile.query_limit : queries;
    blueprint.max_keys = keys;
    requests.push_back(blueprint);
  }
  return requests;
}

class CheckoutEngine final : public host::HostEngine {
 public:
  CheckoutEngine(const std::filesystem::path& checkout, const std::string& arch, std::unique_ptr<AiterEngine> copy)
      : HostEngine(rocm::python_module("attest.host", {"aiter", checkout.string()}), arch),
        hsa_(checkout / "hsa"),
        copy_(std::move(copy)) {}

  std::vector<OptionSpec> options() const override {
    std::vector<OptionSpec> options = copy_->options();
    options.push_back(kLauncher);
    return options;
  }

  // Each kernel through attest's launcher, and again through the checkout's if that reaches it.
  std::vector<KernelProfile> profiles() const override {
    std::call_once(profiled_, [&] {
      for (KernelProfile& profile : copy_->profiles()) {
        const bool is_reached = python_reaches(profile);
        for (const std::string& launcher : kLauncher.values) {
          profile.options[kLauncher.name] = launcher;
          if (is_reached || launcher != kLauncher.values.front()) profiles_.push_back(profile);
        }
      }
    });
    return profiles_;
  }

  std::vector<std::pair<std::string, std::string>> left_out() const override { return copy_->left_out(); }

  // Of the host code, only the checkout's own process can say what it does not run.
  std::map<std::string, std::string> unreached_files() const override {
    std::map<std::string, std::string> hashes = copy_->unreached_files();
    std::erase_if(hashes,
                  [](const auto& file) { return file.first.starts_with("../") || file.first.ends_with(".py"); });
    for (const auto& [name, hash] : HostEngine::unreached_files()) hashes["../" + name] = hash;
    return hashes;
  }

  Routing route(const Problem& problem) const override {
    if (uses_copy(problem)) return copy_->route(problem);
    Routing routing = HostEngine::route(problem);
    if (auto* route = std::get_if<Route>(&routing)) {
      route->numerics = copy_->numerics_of(route->kernels.front().name, problem).value_or(route->numerics);
    }
    return routing;
  }

  bool runs_host_code(const Options& options) const override {
    const auto launcher = options.find(kLauncher.name);
    return launcher == options.end() || launcher->second == kLauncher.values.front();
  }

  void check_size(const Problem& problem) const override {
    if (!uses_copy(problem)) HostEngine::check_size(problem);
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    return uses_copy(problem) ? copy_->plan(problem, data, sample) : HostEngine::plan(problem, data, sample);
  }

  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    return uses_copy(problem) ? copy_->execute(problem, data, sample, device, options)
                              : HostEngine::execute(problem, data, sample, device, options);
  }

  std::string reproducer(const Problem& problem, const std::string& seen) const override {
    return uses_copy(problem) ? "" : HostEngine::reproducer(problem, seen);
  }

 private:
  bool uses_copy(const Problem& problem) const { return !runs_host_code(problem.spec.options); }

  bool python_reaches(const KernelProfile& profile) const {
    return std::ranges::any_of(plain_requests(profile), [&](const Blueprint& blueprint) {
      try {
        const Routing routing = route(resolve(build_case(blueprint)));
        const auto* found = std::get_if<Route>(&routing);
        return found != nullptr && std::ranges::count(found->kernels, profile.name, &RoutedKernel::name) > 0;
      } catch (const std::runtime_error&) {
        return false;  // a request that the library fails on is reported where it is asked for
      }
    });
  }

  // Behind a far offset lie thousands of idle workgroups, and attest's own launcher knows which.
  host::Hints hints_for(const Problem& problem, bool will_run) const override {
    const bool mi308 = aiter::settings_of(problem).mi308;
    Plan own;
    if (will_run) {
      Problem copied = problem;
      copied.spec.options.erase(kLauncher.name);
      if (std::holds_alternative<Route>(copy_->route(copied))) own = copy_->plan(copied, nullptr, {});
    }
    const auto annotate = [this, mi308, own = std::move(own)](Launch& launch) {
      launch.code = named_by_path(launch.code, mi308);
      for (const Launch& each : own.launches) {
        if (each.symbol == launch.symbol && each.grid == launch.grid) launch.workgroups = each.workgroups;
      }
    };
    return {annotate, mi308 ? std::optional(kMi308ChipId) : std::nullopt};
  }

  // The library hands over a file's bytes without its name. The two chips may have equal files.
  std::shared_ptr<const CodeObject> named_by_path(const std::shared_ptr<const CodeObject>& code, bool mi308) const {
    const std::lock_guard lock(naming_);
    if (paths_.empty()) {
      for (const std::string& name : copy_->code_objects()) {
        paths_[Hasher().add(read_file(hsa_ / name)).hex()].push_back(name);
      }
    }
    const auto paths = paths_.find(code->hash);
    if (paths == paths_.end()) return code;
    const std::string& name = mi308 ? paths->second.back() : paths->second.front();
    std::shared_ptr<const CodeObject>& named = named_[name];
    if (!named) named = std::make_shared<const CodeObject>(CodeObject{name, code->image, code->hash});
    return named;
  }

  std::filesystem::path hsa_;
  std::unique_ptr<AiterEngine> copy_;
  mutable std::once_flag profiled_;
  mutable std::vector<KernelProfile> profiles_;
  mutable std::mutex naming_;
  mutable std::map<std::string, std::vector<std::string>> paths_;  // by hash
  mutable std::map<std::string, std::shared_ptr<const CodeObject>> named_;
};

}  // namespace

std::unique_ptr<Engine> open_aiter_checkout(const std::filesystem::path& checkout, const std::string& arch) {
  return std::make_unique<CheckoutEngine>(checkout, arch, open_aiter_engine(checkout / "hsa", arch));
}

}  // namespace attest
