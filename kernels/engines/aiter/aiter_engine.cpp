#include "attest/kernels/engines/aiter/aiter_engine.hpp"

#include <fmt/format.h>

#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/unreached.hpp"

namespace attest {
namespace {

using aiter::Family;

// fmha_v3_fwd takes one floating type for Q, K and V, with a descale for each head at most.
bool needs_v4(const Problem& problem) {
  const DataType query = problem.layout(Port::Q).type;
  if (!is_quantised(query)) return false;
  return !is_fp8(query) || problem.layout(Port::V).type != query || problem.has_block_descale(Port::Q) ||
         aiter::settings_of(problem).entry == aiter::Entry::V4;
}

const std::string& folder_for(const Problem& problem) {
  if (problem.is_backward()) return aiter::kBackwardFolder;
  if (!problem.has(Port::PageTableK) && !problem.has(Port::PageTableV)) {
    return needs_v4(problem) ? aiter::kForwardV4Folder : aiter::kForwardFolder;
  }
  const bool is_latent =
      problem.layout(Port::V).uid == problem.layout(Port::K).uid && problem.layout(Port::V).start == 0;
  if (is_latent) return problem.qk_dim == problem.v_dim ? aiter::kLatentV4Folder : aiter::kLatentFolder;
  // Latent attention's prefill has K and V expanded, with other head sizes.
  return problem.qk_dim > problem.v_dim && is_fp8(problem.layout(Port::Q).type) ? aiter::kLatentFolder
                                                                                : aiter::kPagedFolder;
}

class TableEngine final : public AiterEngine {
 public:
  TableEngine(const std::filesystem::path& dir, const std::string& arch) : tree_(dir, arch) {
    if (aiter::find_dialect(arch) == nullptr) return;
    add(aiter::kForwardFolder, aiter::open_forward(tree_));
    add(aiter::kBackwardFolder, aiter::open_backward(tree_));
    add(aiter::kPagedFolder, aiter::open_paged(tree_));
    add(aiter::kLatentFolder, aiter::open_latent(tree_));
    add(aiter::kLatentV4Folder, aiter::open_latent_v4(tree_));
    add(aiter::kForwardV4Folder, aiter::open_forward_v4(tree_));
  }

  std::vector<OptionSpec> options() const override { return aiter::option_specs(); }

  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> all;
    for (const auto& [folder, family] : families_) {
      for (KernelProfile& profile : family->profiles()) all.push_back(std::move(profile));
    }
    return all;
  }

  std::vector<std::pair<std::string, std::string>> left_out() const override {
    std::map<std::string, std::string> reasons;
    for (const auto& [folder, family] : families_) {
      reasons.merge(family->left_out());
      for (const std::string& name : tree_.code_objects(folder))
        reasons.emplace(name, "no table names it, or its row repeats an earlier symbol");
    }
    for (const std::string& folder : {aiter::kLatentFolder, aiter::kLatentV4Folder, aiter::kForwardV4Folder}) {
      for (const std::string& name : tree_.code_objects(folder))
        reasons.emplace(name, "its folder has no table that attest knows");
    }
    for (const KernelProfile& profile : profiles()) reasons.erase(profile.name);
    return {reasons.begin(), reasons.end()};
  }

  std::map<std::string, std::string> unreached_files() const override {
    std::set<std::string> reached;
    for (const KernelProfile& profile : profiles()) reached.insert(profile.name);
    return aiter::unreached_files(tree_, reached);
  }

  std::vector<std::string> code_objects() const override {
    std::vector<std::string> names;
    for (const auto& [folder, family] : families_)
      std::ranges::move(tree_.code_objects(folder), std::back_inserter(names));
    return names;
  }

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const override {
    const auto found = families_.find(folder_for(problem));
    return found != families_.end() ? found->second->numerics_of(kernel, problem) : std::nullopt;
  }

  Routing route(const Problem& problem) const override {
    const auto launcher = problem.spec.options.find(aiter::kLauncher.name);
    if (launcher != problem.spec.options.end() && launcher->second == aiter::kLauncher.values.front()) {
      return Decline{"launcher", "option launcher is checkout: name a whole checkout, not its hsa/ folder"};
    }
    const auto found = families_.find(folder_for(problem));
    if (found == families_.end()) {
      return Decline{"arch", fmt::format("arch is {}, which has no {} kernels", tree_.arch(), folder_for(problem))};
    }
    return found->second->route(problem);
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    return family_for(problem).plan(problem, data, sample);
  }

  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    const Family& family = family_for(problem);
    family.prepare(problem, sample, data);
    Plan planned = family.plan(problem, &data, sample);
    RunReport unloadable;
    for (const Launch& launch : planned.launches) {
      if (auto failure = tree_.load_failure(*launch.code)) unloadable.diagnostics.push_back(*std::move(failure));
    }
    if (!unloadable.diagnostics.empty()) return unloadable;
    RunReport report = run_plan(problem, data, planned, device, options);
    family.finish(problem, sample, planned, data);
    return report;
  }

 private:
  void add(const std::string& folder, std::unique_ptr<Family> family) {
    if (family) families_.emplace(folder, std::move(family));
  }
  const Family& family_for(const Problem& problem) const { return *families_.at(folder_for(problem)); }

  aiter::Tree tree_;
  std::map<std::string, std::unique_ptr<Family>> families_;
};

}  // namespace

std::unique_ptr<AiterEngine> open_aiter_engine(const std::filesystem::path& dir, const std::string& arch) {
  return std::make_unique<TableEngine>(dir, arch);
}

}  // namespace attest
