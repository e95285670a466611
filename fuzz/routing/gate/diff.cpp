#include "attest/fuzz/routing/gate/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "attest/fuzz/routing/gate/changed_code.hpp"
#include "attest/fuzz/routing/gate/witnesses.hpp"
#include "attest/fuzz/routing/record/launch_text.hpp"
#include "attest/fuzz/routing/requests/covers.hpp"
#include "attest/reference/numerics_json.hpp"
#include "attest/reference/support/stopwatch.hpp"
#include "attest/reference/support/time_left.hpp"

namespace attest::routing {
namespace {

constexpr int kRegroupings = 3;

std::string topic_of(Change change, const Answer& base, const Answer& head) {
  switch (change) {
    case Change::Gained:
      return base.cause;
    case Change::BinaryChanged:
    case Change::NoHash:
      return changed_binaries(base, head).front();
    case Change::LaunchChanged:
      return base.launch == head.launch ? "scratch contents" : first_difference(base.launch, head.launch).field;
    case Change::CauseChanged:
      return fmt::format("{} to {}", base.cause, head.cause);
    default:
      return head.cause;
  }
}

std::string example_of(const RequestSpace& space, const ChangedRequest& changed) {
  std::string text = space.label(changed.request);
  if (changed.change == Change::LaunchChanged && changed.base->launch != changed.head->launch) {
    const LaunchDifference difference = first_difference(changed.base->launch, changed.head->launch);
    text += fmt::format("; {} was {}, is {}", difference.field, difference.base, difference.head);
  } else if (changed.change == Change::NumericsChanged) {
    text += fmt::format("; was {}, is {}", compact_json(numerics_to_json(*changed.base->numerics)),
                        compact_json(numerics_to_json(*changed.head->numerics)));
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

class Differ {
 public:
  Differ(const DiffSide& base, const DiffSide& head, const DiffSettings& settings)
      : base_(base), head_(head), settings_(settings), space_(*head.record.space), used_(settings.approvals.size()) {
    diff_.archs = head.record.archs();
    for (size_t arch = 0; arch < diff_.archs.size(); ++arch) classify_requests(arch);
  }

  Diff run() && {
    for (size_t arch = 0; arch < archs_.size(); ++arch) gather(arch);
    add_changed_files();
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
    for (const Arch& arch : archs_) diff_.runs += arch.sides ? arch.sides->runs() : 0;
    return std::move(diff_);
  }

 private:
  struct Arch {
    size_t begin;  // in changes_
    size_t end;
    std::map<std::string, Change> kernels;  // that need a campaign
    std::optional<Sides> sides;
    std::map<std::string, KernelVerdict> verdicts;
  };
  using Members = std::map<size_t, ChangedRequest*>;  // by row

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
      add_changes(request, before, after);
    }
    archs_.emplace_back(Arch{begin, changes_.size()});
    archs_.back().kernels = changed_kernels(base, head, changes_of(archs_.back()));
    campaigns_left_ += std::ssize(archs_.back().kernels);
    if (base.served() + head.served() == 0)
      diff_.undone.push_back(fmt::format("neither side serves any request on {}", head.arch));
    if (position == 0 && (!base.files || !head.files)) {
      diff_.notes.emplace_back(
          "a record of version 1 holds no numerics, scratch contents or files, so these were not compared");
    } else if (position == 0 && has_host_code(base) != has_host_code(head)) {
      diff_.notes.emplace_back("only one side lies in a checkout, so the host code beside it was not compared");
    }
  }

  // Looser numerics need an approval of their own, whatever a run says of the rest of the change.
  void add_changes(size_t request, const Answer& before, const Answer& after) {
    const Change change = classify(before, after);
    diff_.unchanged += change == Change::Unchanged ? 1 : 0;
    const std::string looser = looser_numerics(before, after);
    const bool is_only_looser = change == Change::NumericsChanged && !looser.empty() &&
                                looser_numerics(after, before).empty() && changed_binaries(before, after).empty();
    if (change != Change::Unchanged && !is_only_looser) {
      changes_.push_back({request, valid_rows_.back(), &before, &after, change, topic_of(change, before, after)});
    }
    if (looser.empty()) return;
    changes_.push_back(
        {request, valid_rows_.back(), &before, &after, Change::NumericsChanged, looser, nullptr, false, true});
  }

  void gather(size_t position) {
    Arch& arch = archs_[position];
    const std::string& name = diff_.archs[position];
    const std::span<ChangedRequest> changes = changes_of(arch);
    const auto to_judge = std::ranges::count_if(changes, &ChangedRequest::needs_evidence);
    if (to_judge == 0 && arch.kernels.empty()) return;
    Sides& sides = arch.sides.emplace(base_.engines, head_.engines, name, settings_.device, settings_.threads,
                                      settings_.known, settings_.device_settings);

    // A campaign finds most regressions in its first few cases, and its kernel's requests need no run then.
    fuzz(arch, true);
    share_verdicts(arch, true);
    if (to_judge > 0) {
      settings_.progress(fmt::format("{}: running witnesses for {} changed requests", name, to_judge));
      gather_evidence(sides, space_, table(), changes, settings_.threads, settings_.approvals.empty());
    }
    fuzz(arch, false);
    share_verdicts(arch, false);
    for (const auto& [kernel, verdict] : arch.verdicts) add_kernel_group(position, kernel, verdict);
  }

  // Changed binaries, or else the kernels that are new or gone and whose requests have not settled the matter.
  void fuzz(Arch& arch, bool binaries) {
    Sides& sides = *arch.sides;
    std::set<std::string> undeclared;
    const auto run = [&](const std::set<std::string>& kernels) {
      const std::string left =
          describe_time_left(fuzzing_seconds_, 1.0 * campaigns_run_ / (campaigns_run_ + campaigns_left_));
      settings_.progress(fmt::format("{}: fuzzing {} on both sides{}{}", sides.arch(), *kernels.begin(),
                                     left.empty() ? "" : "; ", left));
      EvidenceGoal goal{settings_.cases, settings_.seconds, settings_.threads};
      if (goal.seconds) *goal.seconds = (*goal.seconds - fuzzing_seconds_) * std::ssize(kernels) / campaigns_left_;
      const Stopwatch clock;
      const KernelVerdict verdict = fuzz_kernels(sides, kernels, goal);
      fuzzing_seconds_ += clock.seconds();
      campaigns_left_ -= std::ssize(kernels);
      campaigns_run_ += std::ssize(kernels);
      for (const std::string& kernel : kernels) arch.verdicts[kernel] = verdict;
    };
    for (const auto& [kernel, change] : arch.kernels) {
      if (is_about_binary(change) != binaries || (!binaries && is_blocked_already(arch, kernel))) continue;
      if (!sides.can_ask() || declares(sides.head_engine(), kernel) || declares(sides.base_engine(), kernel)) {
        run({kernel});
      } else if (binaries) {
        undeclared.insert(kernel);
      }
    }
    if (!undeclared.empty()) run(undeclared);
  }

  bool is_blocked_already(const Arch& arch, const std::string& kernel) {
    return std::ranges::any_of(changes_of(arch), [&](const ChangedRequest& each) {
      return each.ruling() >= Ruling::Unverified && uses_kernel(each.head->kernels, kernel);
    });
  }

  // All requests of a binary share its most serious verdict.
  void share_verdicts(Arch& arch, bool only_regressions) {
    std::map<std::string, std::vector<ChangedRequest*>> members;
    for (ChangedRequest& each : changes_of(arch)) {
      if (is_about_binary(each.change)) members[each.topic].push_back(&each);
    }
    for (const auto& [kernel, requests] : members) {
      Witness& speaker = arch.verdicts.at(kernel).witness;
      for (const ChangedRequest* request : requests) {
        const Witness* own = request->witness.get();
        if (own != nullptr && own->ruling > speaker.ruling && own->ruling != Ruling::Unverified) speaker = *own;
      }
      if (only_regressions && speaker.ruling != Ruling::Regression) continue;
      const auto shared = std::make_shared<const Witness>(speaker);
      for (ChangedRequest* request : requests) {
        request->witness = shared;
        request->examined = true;
      }
    }
  }

  bool would_block(Change change, Ruling ruling) const {
    const bool is_identical = change == Change::WordingOnly || change == Change::NoHash;
    return ruling >= Ruling::Unjudged || (settings_.expect_identical && !is_identical);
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
      const bool has_kernel = !each.kernel || uses_kernel(changed.base->kernels, *each.kernel) ||
                              uses_kernel(changed.head->kernels, *each.kernel);
      return has_kernel && (each.when.empty() ||
                            holds(each.when, resolve(space_.spec(changed.request)), diff_.archs[arch_of(changed)]));
    });
  }

  // A binary's requests need no condition: the kernel's name says which they are.
  Cover binary_cover(size_t arch, std::vector<size_t> rows) const {
    return {{Term(std::string(kArchKey), {diff_.archs[arch]})}, diff_.archs[arch], std::move(rows)};
  }

  // Every group is to have a witness of its own. False if one that was run for that reason changed a ruling.
  bool group_requests(bool last_pass) {
    std::map<std::tuple<Change, Ruling, std::string, size_t, std::optional<size_t>>, Members> classes;
    for (ChangedRequest& each : changes_) {
      const size_t arch = is_about_binary(each.change) ? arch_of(each) : 0;
      classes[{each.change, each.ruling(), each.topic, arch, find_approval(each)}][each.row] = &each;
    }
    drafts_.clear();
    bool stable = true;
    for (const auto& [key, members] : classes) {
      const auto& [change, ruling, topic, arch, approval] = key;
      std::vector<size_t> rows;
      for (const auto& [row, member] : members) rows.push_back(row);
      for (Cover& cover :
           is_about_binary(change) ? std::vector{binary_cover(arch, rows)} : find_covers(table(), rows, valid_rows_)) {
        ChangedRequest& speaker = *drafts_.emplace_back(draft_of(std::move(cover), members, approval)).speaker;
        if (speaker.examined || !speaker.witness || last_pass) continue;
        examine(*archs_[arch_of(speaker)].sides, space_, speaker);
        stable = stable && speaker.ruling() == ruling;
      }
    }
    return stable;
  }

  Draft draft_of(Cover cover, const Members& members, std::optional<size_t> approval) {
    Draft draft{.cover = std::move(cover), .approval = approval};
    std::pair<bool, double> best{true, HUGE_VAL};
    for (const size_t row : draft.cover.rows) {
      ChangedRequest& member = *members.at(row);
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
    // A kernel that is no worse needs no small case to show it.
    const bool is_routine = is_about_binary(group.change) && group.ruling < Ruling::Fix;
    if (witness != nullptr)
      group.witness = is_routine || !witness->spec ? *witness : minimise(*arch.sides, *witness, group.condition);
    if (is_about_binary(group.change) || group.requests == 0) {
      if (arch.verdicts.contains(group.topic)) group.evidence = arch.verdicts.at(group.topic).evidence;
    }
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

  void add_group_without_requests(size_t arch, Change change, Ruling ruling, const std::string& name,
                                  const Witness* witness) {
    const Cover cover = binary_cover(arch, {});
    const auto approval = find_approval(change, ruling, [&](const Approval& each) {
      return each.kernel.value_or(name) == name && (each.when.empty() || each.when == cover.condition);
    });
    finish_group({change, ruling, name, cover.condition, cover.phrase}, arch, witness, approval);
  }

  // For a kernel whose verdict no request carries. A new one that is right is in its requests' groups already.
  void add_kernel_group(size_t position, const std::string& kernel, const KernelVerdict& verdict) {
    const Change change = archs_[position].kernels.at(kernel);
    const bool has_requests = std::ranges::any_of(changes_of(archs_[position]), [&](const ChangedRequest& each) {
      if (is_about_binary(change)) return is_about_binary(each.change) && each.topic == kernel;
      return verdict.witness.ruling < Ruling::Unverified && uses_kernel(each.head->kernels, kernel);
    });
    if (!has_requests) add_group_without_requests(position, change, verdict.witness.ruling, kernel, &verdict.witness);
  }

  void add_changed_files() {
    std::set<std::string> seen;
    for (size_t arch = 0; arch < archs_.size(); ++arch) {
      for (const std::string& name : stranded_kernels(base_.record.sweeps[arch], head_.record.sweeps[arch])) {
        const auto loses_it = [&](const ChangedRequest& each) {
          return each.change == Change::Lost && each.ruling() == Ruling::Regression &&
                 uses_kernel(each.base->kernels, name);
        };
        if (archs_[arch].verdicts.contains(name) && archs_[arch].verdicts.at(name).witness.ruling == Ruling::Regression)
          continue;
        if (std::ranges::any_of(changes_of(archs_[arch]), loses_it)) continue;
        const Witness witness{Ruling::Regression,
                              {Standing::Right, "uses it"},
                              {Standing::NotServed, "still ships it, and no request can reach it"}};
        add_group_without_requests(arch, Change::Lost, witness.ruling, name, &witness);
      }
      for (const std::string& name : changed_files(base_.record.sweeps[arch], head_.record.sweeps[arch], diff_.archs,
                                                   !settings_.archs_were_named)) {
        if (seen.insert(name).second)
          add_group_without_requests(arch, Change::FileChanged, Ruling::Unjudged, name, nullptr);
      }
    }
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
  int64_t campaigns_left_ = 0;
  int64_t campaigns_run_ = 0;
  double fuzzing_seconds_ = 0;
  std::optional<FacetTable> table_;
  std::vector<Draft> drafts_;
};

}  // namespace

bool Diff::blocked() const {
  return std::ranges::any_of(groups,
                             [](const Group& group) { return group.blocks && group.ruling != Ruling::Unjudged; });
}

bool Diff::is_incomplete() const {
  return !undone.empty() || std::ranges::any_of(groups, [](const Group& group) {
    return group.blocks && group.ruling == Ruling::Unjudged;
  });
}

std::vector<std::pair<std::string_view, int64_t>> Diff::counts() const {
  std::vector<std::pair<std::string_view, int64_t>> all;
  all.reserve(kChangeNames.size() + kRulingNames.size() + 1);
  for (const std::string_view name : kChangeNames) all.emplace_back(name, 0);
  for (const std::string_view name : kRulingNames) all.emplace_back(name, 0);
  all.emplace_back("approved", 0);
  all.front().second = unchanged;
  for (const Group& group : groups) {
    const int64_t count = std::max<int64_t>(group.requests, 1);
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
