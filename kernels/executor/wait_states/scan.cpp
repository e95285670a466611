#include "attest/kernels/executor/wait_states/scan.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "attest/kernels/executor/program.hpp"
#include "attest/kernels/executor/wait_states/passes.hpp"
#include "attest/kernels/executor/wait_states/rules.hpp"

namespace attest::executor {
namespace wait_states {
namespace {

using RuleSet = uint64_t;  // bit i is kRules[i]
static_assert(kRules.size() <= 64);

// What the table says of all instructions with the same classes and passes.
struct Profile {
  uint32_t classes = 0;
  int passes = 0;
  RuleSet as_first = 0;
  RuleSet as_second = 0;
  int reach = 0;  // the most wait states that a rule of `as_first` needs
};

Profile make_profile(uint32_t classes, int passes, Waits Rule::* column) {
  Profile profile{.classes = classes, .passes = passes};
  for (size_t i = 0; i < kRules.size(); ++i) {
    const Rule& rule = kRules[i];
    if ((rule.second.classes & classes) != 0) profile.as_second |= RuleSet{1} << i;
    if ((rule.first.classes & classes) == 0) continue;
    profile.as_first |= RuleSet{1} << i;
    profile.reach = std::max(profile.reach, (rule.*column).after(passes));
  }
  return profile;
}

bool same_registers(const Operand& a, const Operand& b) { return a.index == b.index && a.count == b.count; }

class Scan {
 public:
  Scan(const Program& program, Arch arch)
      : program_(program), code_(program.instructions), column_(kColumns[static_cast<size_t>(arch)]) {
    std::unordered_map<const Opcode*, uint32_t> opcode_classes;
    profiles_.reserve(code_.size());
    for (const Instruction& instruction : code_) {
      const auto [known, is_new] = opcode_classes.try_emplace(instruction.opcode);
      if (is_new) known->second = classes_of(*instruction.opcode);
      const uint32_t classes = classes_of(instruction, known->second);
      const int passes = (classes & kMfma) != 0 ? passes_of(instruction, arch) : 2;
      Profile& profile = distinct_[uint64_t{classes} << 8 | passes];
      if (profile.passes == 0) profile = make_profile(classes, passes, column_);
      profiles_.push_back(&profile);
    }
  }

  std::vector<WaitStateFault> faults() {
    // Code that no branch reaches may still run if the program jumps through a register.
    const bool jumps = std::ranges::any_of(code_, [&](const Instruction& each) { return each.opcode == jump_; });
    for (uint32_t first = 0; first < code_.size(); ++first) {
      if (profiles_[first]->reach > 0 && (jumps || code_[first].block != program_.blocks)) follow(first);
    }
    std::vector<WaitStateFault> faults;
    faults.reserve(worst_.size());
    for (const auto& [second, fault] : worst_) faults.push_back(fault);
    return faults;
  }

 private:
  struct Place {
    uint32_t position;
    int distance;  // in wait states since the first instruction
  };

  // Checks everything within the reach of `first`, on every path.
  void follow(uint32_t first) {
    const int reach = profiles_[first]->reach;
    starts_.clear();
    if (leave({first, 0})) starts_.push_back({first + 1, 0});
    for (size_t i = 0; i < starts_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
      const Operand* newer = nullptr;  // the result of a later MFMA, which has replaced a part of the first's
      for (Place at = starts_[i]; at.distance < reach && at.position < code_.size(); ++at.position) {
        check(first, at, newer);
        if (supersedes(at.position, first)) break;
        const Instruction& instruction = code_[at.position];
        if (is_mfma(first) && is_mfma(at.position) && instruction.dst[0].overlaps(code_[first].dst[0]))
          newer = instruction.dst.data();
        at.distance += instruction.opcode == nop_ ? static_cast<int>(instruction.immediate & 15) + 1 : 1;
        if (!leave(at)) break;
      }
    }
  }

  // Notes where a branch leads, unless a path as short has led there. False if the next instruction does not follow.
  bool leave(Place from) {
    const Instruction& instruction = code_[from.position];
    if (instruction.opcode->is(kBranches)) {
      const uint32_t target = from.position + 1 + instruction.offset;
      const auto as_short = [&](Place known) { return known.position == target && known.distance <= from.distance; };
      if (std::ranges::none_of(starts_, as_short)) starts_.push_back({target, from.distance});
    }
    return !instruction.opcode->is(kEndsFlow);
  }

  bool is_mfma(uint32_t position) const { return (profiles_[position]->classes & kMfma) != 0; }

  // MFMAs finish in order, so once a shorter one has written the same registers, its own wait is enough.
  bool supersedes(uint32_t later, uint32_t first) const {
    const Operand& result = code_[first].dst[0];
    return is_mfma(first) && is_mfma(later) && same_registers(code_[later].dst[0], result) &&
           profiles_[later]->passes < profiles_[first]->passes;
  }

  void check(uint32_t first, Place second, const Operand* newer) {
    const Profile& profile = *profiles_[first];
    RuleSet rules = profile.as_first & profiles_[second.position]->as_second;
    if ((code_[first].vector_groups & code_[second.position].vector_groups) == 0) rules &= ~kVectorRules;
    for (; rules != 0; rules &= rules - 1) {
      const Rule& rule = kRules[std::countr_zero(rules)];
      const int needed = (rule.*column_).after(profile.passes);
      if (needed <= second.distance || !matches(rule, first, second.position)) continue;
      // Such a C holds nothing of the first's result.
      if (newer != nullptr && rule.second.role == Role::Addend && same_registers(code_[second.position].src[2], *newer))
        continue;
      const WaitStateFault fault{first, second.position, second.distance, needed, rule.phrase};
      WaitStateFault& worst = worst_.try_emplace(second.position, fault).first->second;
      if (needed - second.distance > worst.needed - worst.found) worst = fault;
    }
  }

  bool matches(const Rule& rule, uint32_t first, uint32_t second) const {
    if (rule.match == Match::Always) return true;
    if (rule.match == Match::OverlapInOtherOpcode && code_[first].opcode == code_[second].opcode) return false;
    const Registers later = registers_of(code_[second], profiles_[second]->classes, rule.second.role);
    for (const Operand& a : registers_of(code_[first], profiles_[first]->classes, rule.first.role)) {
      for (const Operand& b : later) {
        if (a.overlaps(b) && rule.match != (same_registers(a, b) ? Match::InPart : Match::Exactly)) return true;
      }
    }
    return false;
  }

  // Those that need a vector register in common.
  static constexpr RuleSet kVectorRules = [] {
    RuleSet rules = 0;
    for (size_t i = 0; i < kRules.size(); ++i) rules |= RuleSet{is_vector(kRules[i].first.role)} << i;
    return rules;
  }();

  const Program& program_;
  const std::vector<Instruction>& code_;
  Waits Rule::* column_;
  const Opcode* nop_ = find_opcode("s_nop");
  const Opcode* jump_ = find_opcode("s_setpc_b64");
  std::unordered_map<uint64_t, Profile> distinct_;
  std::vector<const Profile*> profiles_;  // of each instruction
  std::vector<Place> starts_;             // of the straight runs that follow() walks
  std::map<uint32_t, WaitStateFault> worst_;
};

}  // namespace
}  // namespace wait_states

std::vector<WaitStateFault> find_wait_state_faults(const Program& program, Arch arch) {
  return wait_states::Scan(program, arch).faults();
}

}  // namespace attest::executor
