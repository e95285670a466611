#include "attest/fuzz/routing/gate/kernel_evidence.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/routing/gate/elusive_cases.hpp"
#include "attest/fuzz/routing/gate/moved_findings.hpp"
#include "attest/fuzz/routing/gate/witnesses.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/reference/support/parallel.hpp"
#include "attest/reference/support/pattern.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::routing {
namespace {

// Cases run side by side in rounds, whose results are taken in order, so the verdict does not depend on the threads.
constexpr int64_t kFirstRound = 4;
constexpr int64_t kLargestRound = 64;
constexpr int64_t kDrawsPerCase = 4;  // before it gives up
// A race shows at other instructions when waves interleave otherwise. It is new if base has not shown it by then.
constexpr int64_t kCasesToSeeRaces = 100;
// Where head is right, base is run only now and then, once the change has been seen to alter an output.
constexpr int64_t kCasesPerBaseRun = 3;
constexpr int64_t kCasesPerLargeSize = 26;
constexpr size_t kParentsKept = 32;
constexpr size_t kBlocksNamed = 4;
// Of a rewritten kernel's blocks, this much less than base's share of its own must run. Kernels have dead code.
constexpr double kCoverageSlack = 0.05;

struct Trial {
  Genes genes{};
  std::optional<Problem> problem;
  std::optional<Witness> witness;  // none if the case says nothing of the kernel
  Outcome base;
  Outcome head;
  bool has_wild_addresses = false;
};

bool depends_on_interleaving(const Finding& finding) {
  return finding.verdict == Verdict::Hazard &&
         (finding.kind == FaultKind::Race || finding.kind == FaultKind::Nondeterministic);
}

class KernelCampaign {
 public:
  KernelCampaign(Sides& sides, const std::set<std::string>& kernels, const EvidenceGoal& goal)
      : sides_(sides), kernels_(kernels), goal_(goal), generator_(aimed_engine(), {.kernel_pattern = pattern()}) {
    for (int thread = 0; thread < (sides.runs_in_parallel() ? goal.threads : 1); ++thread)
      forks_.push_back(sides.fork());
  }

  KernelVerdict run() && {
    const Stopwatch clock;
    for (int64_t size = kFirstRound; !is_over(); size = std::min(2 * size, kLargestRound)) {
      if (drawn_ > 0 && goal_.seconds && clock.seconds() > *goal_.seconds) break;
      for (Trial& trial : run_round(size)) learn(std::move(trial));
      if (drawn_ >= kCasesToSeeRaces) settle_races();
    }
    settle_races();
    for (const Sides& fork : forks_) sides_.count_runs(fork.runs());
    return conclude();
  }

 private:
  const std::string& kernel() const { return *kernels_.begin(); }

  const Engine& aimed_engine() const {
    const bool is_gone = !declares(sides_.head_engine(), kernel()) && declares(sides_.base_engine(), kernel());
    return is_gone ? sides_.base_engine() : sides_.head_engine();
  }

  std::string pattern() const {
    return declares(aimed_engine(), kernel()) ? "^" + Pattern::escaped(kernel()) + "$" : "";
  }

  bool reaches(const Answer& answer) const {
    return std::ranges::any_of(answer.kernels, [&](const RoutedKernel& each) { return kernels_.contains(each.name); });
  }

  // A build that computes other bits has more ways to be wrong, and one with the same instructions has few.
  int64_t needed_cases() const {
    if (has_changed_blocks()) return goal_.cases + (evidence_.differing_cases > 0 ? goal_.cases : goal_.cases / 2);
    return change_ != nullptr ? (goal_.cases + 3) / 4 : goal_.cases;
  }

  bool is_elusive() const { return has_changed_blocks() && evidence_.differing_cases == 0; }

  Draw draw_case(int64_t index, Random& random) const {
    const auto bred = [&](int64_t attempt) { return generator_.draw(index + (attempt << 32), parent_for(random)); };
    if (has_changed_blocks() && index > 0 && index % kCasesPerLargeSize == 0) {
      return generator_.draw(index, with_large_size(index / kCasesPerLargeSize, generator_.space(), random));
    }
    if (is_elusive() && evidence_.cases >= goal_.cases && std::ssize(parents_) >= needed_blocks()) {
      return draw_far_offset([&](int64_t attempt) { return generator_.draw(index + (attempt << 32)); });
    }
    return is_elusive() && index % 2 == 1 ? tails_.draw_rare_tail(bred) : bred(0);
  }

  bool has_changed_blocks() const { return change_ != nullptr && !change_->changed_blocks.empty(); }

  int64_t needed_blocks() const {
    if (!has_changed_blocks()) return 0;
    const double share = base_coverage_.empty() ? 1
                                                : static_cast<double>(std::ranges::count(base_coverage_, true)) /
                                                      std::ssize(base_coverage_);
    const int64_t changed = std::ssize(change_->changed_blocks);
    return std::max(static_cast<int64_t>(std::ceil((share - kCoverageSlack) * changed)),
                    std::min<int64_t>(changed, kBlocksNamed));
  }

  bool is_over() const {
    if (verdict_ && verdict_->ruling == Ruling::Regression) return true;
    const bool is_enough = evidence_.cases >= needed_cases() && std::ssize(parents_) >= needed_blocks();
    const bool is_hopeless = drawn_ >= std::max(needed_cases(), kCasesToSeeRaces) && evidence_.cases == 0;
    return is_enough || is_hopeless || drawn_ >= kDrawsPerCase * needed_cases();
  }

  // Breeds from the cases of the changed block that has run least, the more often the rarer it is.
  std::optional<Genes> parent_for(Random& random) const {
    if (!differing_.empty() && evidence_.differing_cases < evidence_.cases / (4 * kCasesPerBaseRun) &&
        random.chance(0.3))
      return random.pick(differing_);
    const auto rarest = std::ranges::min_element(parents_, {}, [](const auto& entry) { return entry.second.cases; });
    if (rarest == parents_.end() || rarest->second.cases > drawn_ / 2 || !random.chance(0.7)) return std::nullopt;
    return random.pick(rarest->second.genes);
  }

  std::vector<Trial> run_round(int64_t size) {
    std::vector<Trial> trials(size);
    std::atomic<size_t> next_fork = 0;
    run_tasks(size, static_cast<int>(forks_.size()), [&] {
      return [&, &sides = forks_[next_fork++]](int64_t task) { trials[task] = run_case(sides, drawn_ + task); };
    });
    drawn_ += size;
    return trials;
  }

  Trial run_case(Sides& sides, int64_t index) const {
    Random random(derive_seed(0, index));
    const Draw draw = draw_case(index, random);
    const Problem problem = resolve(build_case(draw.blueprint));
    const Answers answers = sides.ask_both(problem);
    Trial trial{draw.genes, problem};
    if (answers.change() == Change::Unchanged || !(reaches(answers.base) || reaches(answers.head))) return trial;
    const Scrutiny scrutiny = Scrutiny::drawn(random, problem);
    trial.head = sides.run_head(problem, answers.head, scrutiny);
    if (index % kCasesPerBaseRun != 0 && answers.head.routed()) {
      if (!runs_changed_code(trial.head)) return trial;
      const auto has_same_bits = [&] {
        return sides.run_base(problem, answers.base, {.explain = false}).digest == trial.head.digest;
      };
      if (is_fine_by_itself(trial.head) && (!is_elusive() || has_same_bits())) {
        trial.witness = {Ruling::Harmless};
        return trial;
      }
    }
    trial.base = sides.run_base(problem, answers.base, scrutiny);
    trial.witness = sides.weigh(problem, answers, trial.base, trial.head, scrutiny);
    trial.has_wild_addresses = std::ranges::count(edges_of(problem, 0), Edge::Kind::Address, &Edge::kind) > 0;
    return trial;
  }

  bool is_fine_by_itself(const Outcome& head) const {
    return head.has_run() && head.reason.empty() && std::ranges::all_of(head.findings, [&](const Finding& finding) {
             return finding.is_at_instruction() && is_among(finding, base_timing_);
           });
  }

  // None if there is no telling: on a GPU, for a run that stopped, or for a kernel that is compiled for each case.
  std::optional<std::vector<size_t>> changed_blocks_in(const Outcome& head) const {
    const auto blocks = head.checked.coverage.find(kernel());
    if (!has_changed_blocks() || blocks == head.checked.coverage.end() || head.code.at(kernel())->hash != head_hash_) {
      return std::nullopt;
    }
    std::vector<size_t> executed;
    for (const auto& [block, address] : change_->changed_blocks) {
      if (blocks->second[block]) executed.push_back(block);
    }
    return executed;
  }

  bool runs_changed_code(const Outcome& head) const {
    const auto executed = changed_blocks_in(head);
    return !executed || !executed->empty();
  }

  void find_change(const Trial& trial) {
    const auto was = trial.base.code.find(kernel());
    const auto is = trial.head.code.find(kernel());
    if (change_ != nullptr || kernels_.size() > 1 || was == trial.base.code.end() || is == trial.head.code.end())
      return;
    if (was->second->hash == is->second->hash || !trial.head.checked.coverage.contains(kernel())) return;
    change_ = &change_between(*was->second, *is->second);
    head_hash_ = is->second->hash;
  }

  // One for each shape, or the offspring of the first few would crowd out all other lengths.
  static void keep(std::vector<Genes>& parents, const Genes& genes) {
    if (std::ranges::any_of(parents,
                            [&](const Genes& each) { return each.seeds[kShapeGene] == genes.seeds[kShapeGene]; }))
      return;
    (parents.size() < kParentsKept ? parents.emplace_back() : parents[genes.seeds[kShapeGene] % kParentsKept]) = genes;
  }

  void learn(Trial trial) {
    if (!trial.witness) return;
    Witness& witness = *trial.witness;
    find_change(trial);
    if (trial.base.checked.coverage.contains(kernel()))
      add_coverage(base_coverage_, trial.base.checked.coverage[kernel()]);
    for (Finding& finding : as_in_head(trial.base, trial.head)) {
      if ((finding.is_at_instruction() || depends_on_interleaving(finding)) && !is_among(finding, base_timing_))
        base_timing_.push_back(std::move(finding));
    }
    if (witness.obscured && witness.outputs_differ && !trial.has_wild_addresses && !hidden_) hidden_ = witness;
    if (witness.astray.empty() == witness.mends_output) tally(trial);
    if (witness.ruling != Ruling::Unverified && runs_changed_code(trial.head)) count(trial);

    if (!witness.added.empty() && std::ranges::all_of(witness.added, depends_on_interleaving)) {
      races_.push_back(std::move(witness));
    } else if (witness.ruling == Ruling::Fix && has_only_races(trial)) {
      return;
    } else if (!verdict_ || outweighs(witness, *verdict_)) {
      verdict_ = std::move(witness);
    }
  }

  // A race that base shows and head does not may only have moved, unless head's code is another.
  bool has_only_races(const Trial& trial) const {
    return change_ != nullptr && !has_changed_blocks() &&
           std::ranges::all_of(compare_findings(as_in_head(trial.base, trial.head), trial.head.findings).gone,
                               depends_on_interleaving);
  }

  // For a case on which head is only better, or only worse where base goes astray.
  void tally(const Trial& trial) {
    if (trial.witness->mends_output) {
      ++better_cases_;
      return;
    }
    ++worse_cases_;
    if (!worse_) worse_ = trial.witness;
  }

  void count(const Trial& trial) {
    ++evidence_.cases;
    tails_.add(*trial.problem);
    if (trial.witness->outputs_differ) {
      ++evidence_.differing_cases;
      keep(differing_, trial.genes);
    }
    for (const size_t block : changed_blocks_in(trial.head).value_or(std::vector<size_t>())) {
      ++parents_[block].cases;
      keep(parents_[block].genes, trial.genes);
    }
  }

  void settle_races() {
    for (Witness& witness : std::exchange(races_, {})) {
      std::erase_if(witness.added, [&](const Finding& finding) { return is_among(finding, base_timing_); });
      if (!witness.added.empty() && (!verdict_ || outweighs(witness, *verdict_))) verdict_ = std::move(witness);
    }
  }

  std::string describe_shortfall() const {
    std::vector<std::string> parts;
    if (evidence_.cases < evidence_.needed)
      parts.push_back(fmt::format("{} more cases", evidence_.needed - evidence_.cases));
    if (evidence_.executed_blocks < evidence_.needed_blocks) {
      std::vector<std::string> places;
      for (const auto& [block, address] : change_->changed_blocks) {
        if (!parents_.contains(block) && places.size() < kBlocksNamed) places.push_back(fmt::format("{:#x}", address));
      }
      parts.push_back(fmt::format("{} more of its changed blocks to be executed, such as at {}",
                                  evidence_.needed_blocks - evidence_.executed_blocks, fmt::join(places, ", ")));
    }
    return fmt::format("{}", fmt::join(parts, ", and "));
  }

  KernelVerdict conclude() {
    evidence_.needed = needed_cases();
    evidence_.changed_blocks = change_ != nullptr ? std::ssize(change_->changed_blocks) : 0;
    evidence_.executed_blocks = std::ssize(parents_);
    evidence_.needed_blocks = needed_blocks();
    Witness witness = verdict_.value_or(sides_.without_a_run());
    if (witness.ruling == Ruling::Regression) return {witness, evidence_};
    // Chance goes both ways. A build that is worse more often than better, and cures no case, has a fault of its own.
    if (witness.ruling != Ruling::Fix && worse_cases_ > better_cases_) {
      worse_->ruling = Ruling::Regression;
      worse_->added = worse_->astray;
      return {*worse_, evidence_};
    }
    evidence_.shortfall = describe_shortfall();
    // A change that shows only where base is wrong, and mends nothing, may be a second fault behind the first.
    const bool may_compute_otherwise = change_ == nullptr || has_changed_blocks();
    if (evidence_.shortfall.empty() && hidden_ && may_compute_otherwise && evidence_.differing_cases == 0 &&
        witness.ruling != Ruling::Fix) {
      evidence_.shortfall = "a base that is right where head's outputs differ";
      witness = *hidden_;
    }
    if (!evidence_.shortfall.empty()) witness.ruling = Ruling::Unverified;
    return {witness, evidence_};
  }

  struct Lineage {
    int64_t cases = 0;
    std::vector<Genes> genes;
  };

  Sides& sides_;
  const std::set<std::string>& kernels_;
  const EvidenceGoal& goal_;
  Generator generator_;
  TailCensus tails_{generator_.aims().front()};
  std::vector<Sides> forks_;
  int64_t drawn_ = 0;
  const CodeChange* change_ = nullptr;  // null until both builds have been seen, and if they are one
  std::string head_hash_;
  Evidence evidence_;
  std::map<size_t, Lineage> parents_;  // by changed block
  std::vector<Genes> differing_;
  std::vector<bool> base_coverage_;
  std::vector<Finding> base_timing_;  // all that it has shown, as they would be in head
  std::vector<Witness> races_;        // whose only news are races
  int64_t better_cases_ = 0;
  int64_t worse_cases_ = 0;
  std::optional<Witness> worse_;
  std::optional<Witness> hidden_;
  std::optional<Witness> verdict_;
};

}  // namespace

bool declares(const Engine& engine, const std::string& kernel) {
  return std::ranges::count(engine.profiles(), kernel, &KernelProfile::name) > 0;
}

KernelVerdict fuzz_kernels(Sides& sides, const std::set<std::string>& kernels, const EvidenceGoal& goal) {
  if (sides.can_run() && (!sides.head_engine().profiles().empty() || declares(sides.base_engine(), *kernels.begin()))) {
    return KernelCampaign(sides, kernels, goal).run();
  }
  return {sides.without_a_run(), {.needed = goal.cases, .shortfall = "both sides to be run"}};
}

}  // namespace attest::routing
