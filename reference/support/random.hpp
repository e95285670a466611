// Seeded randomness that is the same on every platform, unlike the distributions of <random>.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace attest {

inline constexpr uint64_t kGoldenGamma = 0x9E3779B97F4A7C15;

// The finaliser of SplitMix64.
constexpr uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// An independent seed for the part of a whole that `label` names.
constexpr uint64_t derive_seed(uint64_t seed, uint64_t label) {
  return scramble(scramble(seed + kGoldenGamma) + label * kGoldenGamma);
}

class Random {
 public:
  explicit Random(uint64_t seed) : state_(scramble(seed)) {}

  uint64_t bits() { return scramble(state_ += kGoldenGamma); }
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }  // in [0, 1)
  bool chance(double probability) { return unit() < probability; }
  // Both ends included.
  int64_t between(int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(bits() % (static_cast<uint64_t>(hi - lo) + 1));
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[bits() % choices.size()];
  }
  template <class T>
  const T& pick(const std::vector<T>& choices) {
    return choices[bits() % choices.size()];
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[bits() % left]);
  }

 private:
  uint64_t state_;
};

}  // namespace attest
