#include "attest/fuzz/triage/landmarks.hpp"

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
  size_t position = 0;
  for (const ListedInstruction& each : listing) {
    std::string outline;
    std::string text = each.text;
    for (size_t at = position - std::min(position, kNeighbours); at <= position + kNeighbours && at < work.size();
         ++at) {
      outline.append(mnemonic_of(work[at])).append(";");
      text.append(";").append(work[at]);
    }
    const std::string ordinal = std::to_string(seen[text]++);
    landmarks[each.address] = {std::string(mnemonic_of(each.text)), short_hash(outline, kDigits),
                               short_hash(text + ordinal, kDigits)};
    position += is_delay(each.text) ? 0 : 1;
  }
  return landmarks;
}

}  // namespace

std::string_view mnemonic_of(std::string_view instruction) { return instruction.substr(0, instruction.find(' ')); }

bool is_delay(std::string_view instruction) {
  return instruction.starts_with("s_nop") || instruction.starts_with("s_waitcnt");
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
