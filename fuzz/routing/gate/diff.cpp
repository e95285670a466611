#include "attest/fuzz/routing/gate/diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "attest/fuzz/routing/gate/evidence.hpp"
#include "attest/fuzz/routing/record/launch_text.hpp"
#include "attest/fuzz/routing/requests/conditions.hpp"

namespace attest::routing {
namespace {

constexpr int kRegroupings = 3;

std::string topic_of(Change change, const Answer& base, const Answer& head) {
  switch (change) {
    case Change::Gained:
      return base.cause;
    case Change::BinaryChanged:
      return changed_binaries(base, head).front();
    case Change::LaunchChanged:
      return first_difference(base.launch, head.launch).field;
    case Change::CauseChanged:
      return fmt::format("{} to {}", base.cause, head.cause);
    default:
      return head.cause;
  }
}

std::string example_of(const RequestSpace& space, const ChangedRequest& changed) {
  std::string text = space.label(changed.request);
  if (changed.change == Change::LaunchChanged) {
    const LaunchDifference difference = first_difference(changed.base->launch, changed.head->launch);
    text += fmt::format("; {} was {}, is {}", difference.field, difference.base, difference.head);
  } else if (!changed.base->routed() && !changed.head->routed()) {
    text += fmt::format(R"(; was "{}", is "{}")", changed.base->detail, changed.head->detail);
  }
  return text;
}

std::vector<RoutePair> routes_of(const std::vector<ChangedRequest*>& members) {
  std::map<std::pair<std::string, std::string>, int64_t> counts;
  for (const ChangedRequest* member : members) ++counts[{member->base->summary(), member->head->summary()}];
  std::vector<RoutePair> routes;
  routes.reserve(counts.size());
  for (const auto& [pair, count] : counts) routes.push_back({pair.first, pair.second, count});
  std::sort(routes.begin(), routes.end(), [](const RoutePair& a, const RoutePair& b) {
    return std::tie(b.requests, a.base, a.head) < std::tie(a.requests, b.base, b.head);
  });
  return routes;
}

bool uses(const Answer& answer, const std::string& kernel) {
  return std::any_of(answer.kernels.begin(), answer.kernels.end(), [&](auto& each) { return each.name == kernel; });
}

std::set<std::string> binaries_that_changed(const Sweep& base, const Sweep& head, std::span<ChangedRequest> changes) {
  std::set<std::string> names;
  for (const ChangedRequest& each : changes) {
    if (each.change != Change::BinaryChanged) continue;
    for (std::string& name : changed_binaries(*each.base, *each.head)) names.insert(std::move(name));
  }
  for (const auto& binary : head.binaries) {
    const auto before = base.binaries.find(binary.first);
    if (before == base.binaries.end() || before->second == binary.second) continue;
    // Where requests reach a kernel they have the last word, since a hash may depend on the request.
    const auto reaches = [&](const Answer& answer) { return uses(answer, binary.first); };
    if (std::none_of(head.answers.begin(), head.answers.end(), reaches)) names.insert(binary.first);
  }
  return names;
}

class Differ {
 public:
  Differ(const DiffSide& base, const DiffSide& head, const DiffSettings& settings)
      : base_(base), head_(head), settings_(settings), space_(*head.record.space), used_(settings.approvals.size()) {
    diff_.archs = head.record.archs();
    for (size_t arch = 0; arch < diff_.archs.size(); ++arch) classify_requests(arch);
  }

  Diff run() && {
    for (size_t arch = 0; arch < archs_.size(); ++arch) gather(arch);
    for (int pass = 1; !changes_.empty() && !group_requests(pass == kRegroupings);) ++pass;
    for (const Draft& draft : drafts_) add_group(draft);
    std::sort(diff_.groups.begin(), diff_.groups.end(), [](const Group& a, const Group& b) {
      return std::tie(b.blocks, b.ruling, b.requests, a.change, a.topic, a.phrase) <
             std::tie(a.blocks, a.ruling, a.requests, b.change, b.topic, b.phrase);
    });
    add_inconsistencies();
    for (size_t index = 0; index < used_.size(); ++index) {
      if (!used_[index]) diff_.stale_approvals.push_back(settings_.approvals[index]);
    }
    for (const Arch& arch : archs_) diff_.runs += arch.bench ? arch.bench->runs() : 0;
    return std::move(diff_);
  }

 private:
  struct Arch {
    size_t begin;  // in changes_
    size_t end;
    std::set<std::string> binaries;
    std::optional<Bench> bench;
    std::map<std::string, Campaign> campaigns;
  };
  struct Draft {
    Cover cover;
    std::vector<ChangedRequest*> members;
    ChangedRequest* speaker;
    std::optional<size_t> approval;
  };

  size_t arch_of(const ChangedRequest& changed) const { return changed.row / space_.size(); }
  std::span<ChangedRequest> changes_of(const Arch& arch) {
    return std::span(changes_).subspan(arch.begin, arch.end - arch.begin);
  }
  const FacetTable& table() { return table_ ? *table_ : table_.emplace(space_, diff_.archs, settings_.threads); }

  void classify_requests(size_t position) {
    const Sweep& base = base_.record.sweeps[position];
    const Sweep& head = head_.record.sweeps[position];
    const size_t begin = changes_.size();
    for (size_t request = 0; request < space_.size(); ++request) {
      const Answer& before = base.answers[request];
      const Answer& after = head.answers[request];
      if (before.kind == Answer::Kind::Invalid || after.kind == Answer::Kind::Invalid) {
        ++diff_.invalid;
        continue;
      }
      valid_rows_.push_back(position * space_.size() + request);
      ++diff_.requests;
      diff_.served += after.routed();
      const Change change = classify(before, after);
      if (change == Change::Unchanged) continue;
      changes_.push_back({request, valid_rows_.back(), &before, &after, change, topic_of(change, before, after)});
    }
    Arch& arch = archs_.emplace_back(Arch{begin, changes_.size()});
    arch.binaries = binaries_that_changed(base, head, changes_of(arch));
    binary_count_ += arch.binaries.size();
  }

  void gather(size_t position) {
    Arch& arch = archs_[position];
    const std::string& name = diff_.archs[position];
    const std::span<ChangedRequest> changes = changes_of(arch);
    const auto to_judge =
        std::count_if(changes.begin(), changes.end(), [](auto& c) { return needs_evidence(c.change); });
    if (to_judge == 0 && arch.binaries.empty()) return;
    settings_.progress(fmt::format("{}: running witnesses for {} changed requests", name, to_judge));
    Bench& bench = arch.bench.emplace(base_.engines, head_.engines, name, settings_.device, settings_.threads);
    gather_evidence(bench, space_, changes, settings_.threads);

    for (const std::string& kernel : arch.binaries) {
      settings_.progress(fmt::format("{}: fuzzing {} on both sides", name, kernel));
      std::vector<ChangedRequest*> members;
      std::shared_ptr<const Witness> earlier;
      for (ChangedRequest& each : changes) {
        if (each.change != Change::BinaryChanged || each.topic != kernel) continue;
        members.push_back(&each);
        earlier = weightier(earlier, each.witness);
      }
      const double seconds = settings_.campaign_seconds / static_cast<double>(binary_count_);
      const Campaign& campaign = arch.campaigns[kernel] = run_campaign(bench, kernel, seconds, earlier);
      for (ChangedRequest* member : members) {
        member->witness = campaign.witness;
        member->examined = true;
      }
      if (members.empty()) add_unreached_binary(position, kernel);
    }
  }

  bool would_block(Change change, Ruling ruling) const {
    return ruling >= Ruling::Unverified || (settings_.expect_identical && change != Change::WordingOnly);
  }

  std::optional<size_t> find_approval(Change change, Ruling ruling, const std::function<bool(const Approval&)>& fits) {
    for (size_t index = 0; would_block(change, ruling) && index < used_.size(); ++index) {
      const Approval& each = settings_.approvals[index];
      if (each.change.value_or(change) == change && each.ruling.value_or(ruling) == ruling && fits(each)) return index;
    }
    return std::nullopt;
  }

  std::optional<size_t> find_approval(const ChangedRequest& changed) {
    return find_approval(changed.change, changed.ruling(), [&](const Approval& each) {
      const bool has_kernel = !each.kernel || uses(*changed.base, *each.kernel) || uses(*changed.head, *each.kernel);
      return has_kernel && table().holds(each.when, changed.row);
    });
  }

  // A binary's requests need no condition: the kernel's name says which they are.
  Cover binary_cover(size_t arch, std::vector<size_t> rows) const {
    return {{{"arch", {diff_.archs[arch]}}}, diff_.archs[arch], std::move(rows)};
  }

  // Every group is to have a witness of its own. False if one that was run for that reason changed a ruling.
  bool group_requests(bool last_pass) {
    std::map<std::tuple<Change, Ruling, std::string, size_t, std::optional<size_t>>, std::vector<size_t>> classes;
    for (const ChangedRequest& each : changes_) {
      const size_t arch = each.change == Change::BinaryChanged ? arch_of(each) : 0;
      classes[{each.change, each.ruling(), each.topic, arch, find_approval(each)}].push_back(each.row);
    }
    drafts_.clear();
    bool stable = true;
    for (const auto& [key, rows] : classes) {
      const auto& [change, ruling, topic, arch, approval] = key;
      for (Cover& cover : change == Change::BinaryChanged ? std::vector{binary_cover(arch, rows)}
                                                          : find_covers(table(), rows, valid_rows_)) {
        ChangedRequest& speaker = *drafts_.emplace_back(draft_of(std::move(cover), approval)).speaker;
        if (speaker.examined || !speaker.witness || last_pass) continue;
        examine(*archs_[arch_of(speaker)].bench, space_, speaker);
        stable = stable && speaker.ruling() == ruling;
      }
    }
    return stable;
  }

  Draft draft_of(Cover cover, std::optional<size_t> approval) {
    Draft draft{.cover = std::move(cover), .approval = approval};
    const auto before = [](const ChangedRequest& each, size_t row) { return each.row < row; };
    std::pair<bool, double> best{true, HUGE_VAL};
    for (const size_t row : draft.cover.rows) {
      ChangedRequest& member = *std::lower_bound(changes_.begin(), changes_.end(), row, before);
      draft.members.push_back(&member);
      if (!member.examined && !best.first) continue;
      const std::pair rank{!member.examined, cost_of(space_.spec(member.request))};
      if (rank < best) std::tie(best, draft.speaker) = std::pair{rank, &member};
    }
    return draft;
  }

  void finish_group(Group group, size_t position, const Witness* witness, std::optional<size_t> approval) {
    Arch& arch = archs_[position];
    group.arch = diff_.archs[position];
    if (witness != nullptr) group.witness = arch.bench->minimise(*witness, group.condition);
    if (group.change == Change::BinaryChanged) group.campaign_cases = arch.campaigns.at(group.topic).cases;
    if (approval) {
      used_[*approval] = true;
      group.approved = settings_.approvals[*approval].reason;
    }
    group.blocks = !approval && would_block(group.change, group.ruling);
    diff_.groups.push_back(std::move(group));
  }

  void add_group(const Draft& draft) {
    const ChangedRequest& speaker = *draft.speaker;
    finish_group({speaker.change, speaker.ruling(), speaker.topic, draft.cover.condition, draft.cover.phrase,
                  std::ssize(draft.members), routes_of(draft.members), example_of(space_, speaker)},
                 arch_of(speaker), speaker.witness.get(), draft.approval);
  }

  void add_unreached_binary(size_t arch, const std::string& kernel) {
    const Witness& witness = *archs_[arch].campaigns.at(kernel).witness;
    const Cover cover = binary_cover(arch, {});
    const auto approval = find_approval(Change::BinaryChanged, witness.ruling, [&](const Approval& each) {
      return each.kernel.value_or(kernel) == kernel && (each.when.empty() || each.when == cover.condition);
    });
    finish_group({Change::BinaryChanged, witness.ruling, kernel, cover.condition, cover.phrase}, arch, &witness,
                 approval);
  }

  void add_inconsistencies() {
    const std::vector<Meaning> meanings = meanings_of(space_, settings_.threads);
    std::map<std::pair<bool, Inconsistency>, std::vector<size_t>, std::greater<>> classes;
    std::map<size_t, size_t> others;
    for (size_t arch = 0; arch < archs_.size(); ++arch) {
      const std::vector<InconsistentPair> pairs = find_inconsistencies(meanings, head_.record.sweeps[arch]);
      if (pairs.empty()) continue;
      std::set<std::pair<Inconsistency, size_t>> known;
      for (const auto& pair : find_inconsistencies(meanings, base_.record.sweeps[arch])) {
        known.emplace(pair.kind, pair.request);
      }
      for (const auto& [kind, request, other] : pairs) {
        classes[{!known.contains({kind, request}), kind}].push_back(arch * space_.size() + request);
        others[arch * space_.size() + request] = other;
      }
    }
    for (const auto& [key, rows] : classes) {
      for (const Cover& cover : find_covers(table(), rows, valid_rows_)) {
        const size_t row = cover.rows.front();
        diff_.inconsistencies.push_back({key.second, key.first, cover.phrase, std::ssize(cover.rows),
                                         space_.label(row % space_.size()), space_.label(others[row])});
      }
    }
  }

  const DiffSide& base_;
  const DiffSide& head_;
  const DiffSettings& settings_;
  const RequestSpace& space_;
  std::vector<bool> used_;  // per approval
  Diff diff_;
  std::vector<size_t> valid_rows_;
  std::vector<ChangedRequest> changes_;  // by row
  std::vector<Arch> archs_;
  size_t binary_count_ = 0;
  std::optional<FacetTable> table_;
  std::vector<Draft> drafts_;
};

}  // namespace

bool Diff::blocked() const {
  return std::any_of(groups.begin(), groups.end(), [](const Group& group) { return group.blocks; });
}

std::vector<std::pair<std::string_view, int64_t>> Diff::counts() const {
  std::vector<std::pair<std::string_view, int64_t>> all;
  all.reserve(kChangeNames.size() + kRulingNames.size() + 1);
  for (const std::string_view name : kChangeNames) all.emplace_back(name, 0);
  for (const std::string_view name : kRulingNames) all.emplace_back(name, 0);
  all.emplace_back("approved", 0);
  all.front().second = requests;
  for (const Group& group : groups) {
    const int64_t count = std::max<int64_t>(group.requests, 1);
    all.front().second -= group.requests;
    all[static_cast<size_t>(group.change)].second += count;
    all[kChangeNames.size() + static_cast<size_t>(group.ruling)].second += count;
    all.back().second += group.approved ? count : 0;
  }
  return all;
}

Diff diff_routes(const DiffSide& base, const DiffSide& head, const DiffSettings& settings) {
  return Differ(base, head, settings).run();
}

}  // namespace attest::routing
