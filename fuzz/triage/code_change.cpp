#include "attest/fuzz/triage/code_change.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>

#include "attest/fuzz/triage/landmarks.hpp"

namespace attest {
namespace {

// Of the table that aligns two stretches of code. Longer stretches count as rewritten.
constexpr size_t kMaxCells = size_t{1} << 29;
constexpr int kNoWait = 1 << 10;

using Register = std::pair<char, int>;
// How many operations of each counter may be left, and then the wait states, negated. So less is safer in each.
using Wait = std::array<int, 4>;
constexpr Wait kNoDelay{kNoWait, kNoWait, kNoWait, 0};

struct Step {
  const ListedInstruction* listed;
  size_t text;   // a hash
  size_t shape;  // a hash of the text without the registers' numbers
  size_t mnemonic;
  std::vector<Register> registers;
  Wait wait;  // between the step before and this one
};

int number_at(std::string_view text, size_t& at) {
  int number = 0;
  at = std::from_chars(text.data() + at, text.data() + text.size(), number).ptr - text.data();
  return number;
}

// Registers are spelt v7, s[4:7] or a12.
Step step_of(const ListedInstruction& listed, const Wait& wait) {
  const std::string_view text = listed.text;
  std::string shape;
  std::vector<Register> registers;
  for (size_t at = 0; at < text.size();) {
    const char file = text[at];
    const bool starts_word = at > 0 && std::isalnum(text[at - 1]) == 0 && text[at - 1] != '_';
    shape += text[at++];
    if (!starts_word || (file != 'v' && file != 's' && file != 'a') || at == text.size()) continue;
    if (text[at] != '[' && std::isdigit(text[at]) == 0) continue;
    const bool is_range = text[at] == '[';
    const int first = number_at(text, at += is_range ? 1 : 0);
    const int last = is_range ? number_at(text, ++at) : first;
    for (int number = first; number <= last; ++number) registers.emplace_back(file, number);
    shape += std::to_string(last - first);
  }
  const std::hash<std::string_view> hash;
  return {&listed, hash(text), hash(shape), hash(mnemonic_of(text)), std::move(registers), wait};
}

std::vector<Step> steps_of(const Listing& listing) {
  constexpr std::array<std::string_view, 3> kCounters{"vmcnt(", "lgkmcnt(", "expcnt("};
  std::vector<Step> steps;
  Wait wait = kNoDelay;
  for (const ListedInstruction& listed : listing) {
    if (!is_delay(listed.text)) {
      steps.push_back(step_of(listed, wait));
      wait = kNoDelay;
      continue;
    }
    size_t operand = listed.text.find(' ') + 1;
    wait.back() -= 1 + (listed.text.starts_with("s_nop") ? number_at(listed.text, operand) : 0);
    for (size_t counter = 0; counter < kCounters.size(); ++counter) {
      size_t at = listed.text.find(kCounters[counter]);
      if (at == std::string::npos) continue;
      wait[counter] = std::min(wait[counter], number_at(listed.text, at += kCounters[counter].size()));
    }
  }
  return steps;
}

using Pairs = std::vector<std::pair<size_t, size_t>>;

// The longest common subsequence, in which equal texts count for more than equal shapes, and those than mnemonics.
void align_middle(std::span<const Step> base, std::span<const Step> head, size_t offset, Pairs& pairs) {
  enum Move : uint8_t { Both, Base, Head };
  if (base.size() * head.size() > kMaxCells) return;
  std::vector<Move> moves(base.size() * head.size());
  std::vector<int> below(head.size() + 1);
  std::vector<int> row(head.size() + 1);
  for (size_t b = base.size(); b-- > 0; std::swap(below, row)) {
    for (size_t h = head.size(); h-- > 0;) {
      const int gain =
          (base[b].mnemonic == head[h].mnemonic) + (base[b].shape == head[h].shape) + (base[b].text == head[h].text);
      row[h] = std::max({below[h], row[h + 1], below[h + 1] + gain});
      moves[b * head.size() + h] = gain > 0 && row[h] == below[h + 1] + gain ? Both : row[h] == below[h] ? Base : Head;
    }
  }
  for (size_t b = 0, h = 0; b < base.size() && h < head.size();) {
    const Move move = moves[b * head.size() + h];
    if (move == Both) pairs.emplace_back(offset + b, offset + h);
    b += move != Head ? 1 : 0;
    h += move != Base ? 1 : 0;
  }
}

Pairs align(std::span<const Step> base, std::span<const Step> head) {
  const size_t shorter = std::min(base.size(), head.size());
  Pairs pairs;
  size_t front = 0;
  for (; front < shorter && base[front].shape == head[front].shape; ++front) pairs.emplace_back(front, front);
  size_t back = 0;
  while (front + back < shorter && base[base.size() - 1 - back].shape == head[head.size() - 1 - back].shape) ++back;
  align_middle(base.subspan(front, base.size() - front - back), head.subspan(front, head.size() - front - back), front,
               pairs);
  for (; back > 0; --back) pairs.emplace_back(base.size() - back, head.size() - back);
  return pairs;
}

// What became of each register. One that stands for two, or two for one, has not simply been renamed.
class Renaming {
 public:
  void add(const Step& base, const Step& head) {
    for (size_t at = 0; base.shape == head.shape && at < base.registers.size(); ++at) {
      ++forward_[base.registers[at]][head.registers[at]];
      ++backward_[head.registers[at]][base.registers[at]];
    }
  }

  bool explains(const Step& base, const Step& head) const {
    return base.shape == head.shape && std::ranges::equal(base.registers, head.registers, [&](auto was, auto is) {
             return most_often(forward_, was) == is && most_often(backward_, is) == was;
           });
  }

 private:
  using Votes = std::map<Register, std::map<Register, int>>;

  static Register most_often(const Votes& votes, Register key) {
    const auto rank = [&](const auto& vote) { return std::pair(vote.second, vote.first == key); };
    return std::ranges::max_element(votes.at(key), {}, rank)->first;
  }

  Votes forward_;
  Votes backward_;
};

size_t step_at(const std::vector<Step>& steps, uint64_t address) {
  return std::ranges::lower_bound(steps, address, {}, [](const Step& step) { return step.listed->address; }) -
         steps.begin();
}

}  // namespace

CodeChange compare_code(const Listing& base_listing, const Listing& head_listing) {
  const std::vector<Step> base = steps_of(base_listing);
  const std::vector<Step> head = steps_of(head_listing);
  const Pairs pairs = align(base, head);
  CodeChange change;
  Renaming renaming;
  std::vector<size_t> partner(base.size() + 1, head.size());
  for (const auto& [b, h] : pairs) {
    renaming.add(base[b], head[h]);
    partner[b] = h;
    change.moved_to[base[b].listed->address] = head[h].listed->address;
  }

  std::vector<bool> is_same(head.size());
  size_t next_b = 0;
  size_t next_h = 0;
  for (const auto& [b, h] : pairs) {
    const std::optional<uint64_t>& was = base[b].listed->target;
    const std::optional<uint64_t>& is = head[h].listed->target;
    const bool same_target = !was || !is || partner[step_at(base, *was)] == step_at(head, *is);
    const bool follows_deletion = b > next_b && h == next_h;
    is_same[h] = renaming.explains(base[b], head[h]) && same_target && !follows_deletion &&
                 std::ranges::equal(head[h].wait, base[b].wait, std::less_equal());
    next_b = b + 1;
    next_h = h + 1;
  }
  for (size_t h = 0; h < head.size(); ++h) {
    if (is_same[h] || !head[h].listed->block) continue;
    change.changed.insert(head[h].listed->address);
    change.changed_blocks.try_emplace(*head[h].listed->block, head[h].listed->address);
  }
  return change;
}

}  // namespace attest
