#include "attest/fuzz/routing/gate/changed_code.hpp"

#include <algorithm>

namespace attest::routing {
namespace {

constexpr std::string_view kBeside = "../";

std::set<std::string> reached_kernels(const Sweep& sweep) {
  std::set<std::string> names;
  for (const Answer& answer : sweep.answers) {
    for (const RoutedKernel& kernel : answer.kernels) names.insert(kernel.name);
  }
  return names;
}

}  // namespace

std::map<std::string, Change> changed_kernels(const Sweep& base, const Sweep& head,
                                              std::span<const ChangedRequest> changes) {
  std::map<std::string, Change> kernels;
  for (const ChangedRequest& each : changes) {
    if (!is_about_binary(each.change)) continue;
    for (std::string& name : changed_binaries(*each.base, *each.head)) kernels.emplace(std::move(name), each.change);
  }
  const std::set<std::string> in_base = reached_kernels(base);
  const std::set<std::string> in_head = reached_kernels(head);
  for (const auto& [name, hash] : head.binaries) {
    const auto before = base.binaries.find(name);
    if (before == base.binaries.end()) {
      if (!in_base.contains(name)) kernels.emplace(name, Change::Rerouted);
    } else if (hash.empty()) {
      kernels.emplace(name, Change::NoHash);
    } else if (before->second != hash && !(in_base.contains(name) && in_head.contains(name))) {
      // Where requests reach a kernel they have the last word, since a hash may depend on the request.
      kernels.emplace(name, Change::BinaryChanged);
    }
  }
  for (const auto& [name, hash] : base.binaries) {
    // An engine that keeps failing declares nothing.
    const bool is_gone = !head.binaries.empty() && !head.binaries.contains(name) && !in_head.contains(name);
    if (is_gone && !in_base.contains(name)) kernels.emplace(name, Change::Lost);
  }
  return kernels;
}

bool has_host_code(const Sweep& sweep) {
  return sweep.files &&
         std::ranges::any_of(*sweep.files, [](const auto& file) { return file.first.starts_with(kBeside); });
}

std::vector<std::string> stranded_kernels(const Sweep& base, const Sweep& head) {
  std::vector<std::string> names;
  for (const auto& [name, hash] : base.binaries) {
    if (head.files && head.files->contains(name) && !head.binaries.contains(name)) names.push_back(name);
  }
  return names;
}

std::set<std::string> changed_files(const Sweep& base, const Sweep& head, const std::vector<std::string>& archs,
                                    bool other_archs) {
  if (!base.files || !head.files) return {};
  std::vector<std::pair<std::string, std::string>> differing;
  std::ranges::set_symmetric_difference(*base.files, *head.files, std::back_inserter(differing));
  std::set<std::string> names;
  for (const auto& [name, hash] : differing) {
    if (name.starts_with(kBeside) && has_host_code(base) != has_host_code(head)) continue;
    const std::string folder = name.substr(0, name.find('/'));
    const bool is_elsewhere = folder.starts_with("gfx") && folder != head.arch;
    if (is_elsewhere && (!other_archs || std::ranges::count(archs, folder) > 0)) continue;
    if (!base.binaries.contains(name) && !head.binaries.contains(name)) names.insert(name);
  }
  return names;
}

}  // namespace attest::routing
