#include "attest/fuzz/routing/gate/moved_findings.hpp"

#include <algorithm>
#include <mutex>

#include "attest/fuzz/triage/landmarks.hpp"

namespace attest::routing {
namespace {

uint64_t address_of(const Finding& finding) { return std::stoull(finding.site, nullptr, 16); }

// Null unless the two runs launched different builds of the kernel.
const CodeChange* change_in(const std::string& kernel, const Outcome& base, const Outcome& head) {
  const auto was = base.code.find(kernel);
  const auto is = head.code.find(kernel);
  if (was == base.code.end() || is == head.code.end() || was->second->hash == is->second->hash) return nullptr;
  return &change_between(*was->second, *is->second);
}

}  // namespace

const CodeChange& change_between(const CodeObject& base, const CodeObject& head) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, CodeChange> changes;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = changes.try_emplace({base.hash, head.hash});
  if (is_new) entry->second = compare_code(list_code(base), list_code(head));
  return entry->second;
}

std::vector<Finding> as_in_head(const Outcome& base, const Outcome& head) {
  std::vector<Finding> moved = base.findings;
  std::vector<Finding*> rewritten;
  for (Finding& finding : moved) {
    const CodeChange* change = finding.is_at_instruction() ? change_in(finding.kernel, base, head) : nullptr;
    if (change == nullptr) continue;
    const auto target = change->moved_to.find(address_of(finding));
    const bool is_there = target != change->moved_to.end();
    finding.landmark.mark = is_there ? landmark_at(*head.code.at(finding.kernel), target->second).mark : "gone";
    if (!is_there || change->changed.contains(target->second)) rewritten.push_back(&finding);
  }
  // Rewritten code cannot be followed instruction by instruction. There a finding may stand for one like it.
  std::erase_if(rewritten, [&](const Finding* finding) { return is_among(*finding, head.findings); });
  for (const Finding& finding : head.findings) {
    if (!finding.is_at_instruction() || is_among(finding, moved)) continue;
    const auto like = std::ranges::find_if(rewritten, [&](const Finding* each) {
      return each->kernel == finding.kernel && symptom_of(*each) == symptom_of(finding);
    });
    if (like == rewritten.end()) continue;
    (*like)->landmark = finding.landmark;
    rewritten.erase(like);
  }
  return moved;
}

}  // namespace attest::routing
