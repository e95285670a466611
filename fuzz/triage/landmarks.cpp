#include "attest/fuzz/triage/landmarks.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_map>

#include "attest/reference/support/hash.hpp"

namespace attest {
namespace {

constexpr size_t kNeighbours = 2;  // on each side
constexpr size_t kDigits = 6;

using Landmarks = std::unordered_map<uint64_t, Landmark>;

Landmarks landmarks_of(const Listing& listing) {
  std::vector<std::string_view> work;
  for (const ListedInstruction& each : listing) {
    if (!is_delay(each.text)) work.emplace_back(each.text);
  }
  Landmarks landmarks;
  // Unrolled code repeats itself, so equal stretches are numbered.
  std::unordered_map<std::string, int> seen;
  const auto numbered = [&](const std::string& text) {
    return short_hash(text + std::to_string(seen[text]++), kDigits);
  };
  size_t position = 0;
  for (const ListedInstruction& each : listing) {
    std::string outline;
    std::string before = "<" + each.text;
    std::string after = ">" + each.text;
    for (size_t at = position - std::min(position, kNeighbours); at <= position + kNeighbours && at < work.size();
         ++at) {
      outline.append(mnemonic_of(work[at])).append(";");
      (at < position ? before : after).append(";").append(work[at]);
    }
    landmarks[each.address] = {std::string(mnemonic_of(each.text)), short_hash(outline, kDigits),
                               numbered(before) + numbered(after)};
    position += is_delay(each.text) ? 0 : 1;
  }
  return landmarks;
}

}  // namespace

std::string_view mnemonic_of(std::string_view instruction) { return instruction.substr(0, instruction.find(' ')); }

bool is_delay(std::string_view instruction) {
  return instruction.starts_with("s_nop") || instruction.starts_with("s_waitcnt");
}

bool is_marked(const Landmark& landmark, const std::set<std::string>& marks) {
  const std::string_view own = landmark.mark;
  return std::ranges::any_of(marks, [&](std::string_view mark) {
    return mark.size() == 2 * kDigits &&
           (own.starts_with(mark.substr(0, kDigits)) || own.ends_with(mark.substr(kDigits)));
  });
}

Landmark landmark_at(const CodeObject& code, uint64_t address) {
  static std::mutex mutex;
  static std::map<std::string, Landmarks> cache;
  const std::string key = code.hash.empty() ? Hasher().add(code.image).hex() : code.hash;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = cache.try_emplace(key);
  if (is_new) entry->second = landmarks_of(list_code(code));
  const auto found = entry->second.find(address);
  return found != entry->second.end() ? found->second : Landmark();
}

}  // namespace attest
