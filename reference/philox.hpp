// Philox4x32-10 (Salmon et al., SC 2011), the generator behind seeded dropout (rule 13).
#pragma once

#include <array>
#include <cstdint>

namespace attest {

// The top two words of the counter are zero.
constexpr std::array<uint32_t, 4> philox(uint64_t key, uint64_t counter) {
  const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
  const auto high = [](uint64_t bits) { return static_cast<uint32_t>(bits >> 32); };
  std::array<uint32_t, 4> words{low(counter), high(counter), 0, 0};
  uint32_t key_low = low(key);
  uint32_t key_high = high(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {high(second) ^ words[1] ^ key_low, low(second), high(first) ^ words[3] ^ key_high, low(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return words;
}

}  // namespace attest
