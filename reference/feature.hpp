// The features that a graph can use. Kernels declare theirs, spaces select them and campaigns count them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

namespace attest {

struct Problem;

enum class Feature {
  Backward,
  Padded,  // dense Q or K with lengths
  RaggedQ,
  RaggedKv,
  Paged,
  PackedTable,
  Gqa,
  UnequalKvHeads,  // Hk != Hv
  Causal,          // right bound 0
  RightBound,      // right bound above 0
  Window,          // a left bound
  BottomRight,     // of a band that is not open
  Stats,           // as a forward output
  MaxSumExp,
  ScaleTensor,
  Bias,
  Alibi,
  Sink,
  Softcap,
  BlockMask,
  DropoutMask,
  DropoutPhilox,
  RngDump,
  Descale,  // of Q, K and V
  ScaleS,   // with descale_s
  ScaleO,
  Amax,
  BiasGradient,
  SinkGradient,
  Deterministic,
  BlockDescale,  // any that is not one fp32 number for a batch and KV head
  View,
  FirstKeys,
  CuSeqLen,
};

class Features {
 public:
  constexpr Features() = default;
  constexpr Features(std::initializer_list<Feature> features) {
    for (const Feature feature : features) set(feature);
  }
  static Features all();

  constexpr bool has(Feature feature) const { return (bits_ & bit(feature)) != 0; }
  constexpr void set(Feature feature, bool on = true) { bits_ = on ? bits_ | bit(feature) : bits_ & ~bit(feature); }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr Features operator|(Features other) const { return Features(bits_ | other.bits_); }
  constexpr Features operator&(Features other) const { return Features(bits_ & other.bits_); }
  constexpr Features without(Features other) const { return Features(bits_ & ~other.bits_); }
  constexpr bool operator==(const Features&) const = default;

 private:
  constexpr explicit Features(uint64_t bits) : bits_(bits) {}
  static constexpr uint64_t bit(Feature feature) { return uint64_t{1} << static_cast<int>(feature); }
  uint64_t bits_ = 0;
};

std::span<const Feature> all_features();
std::string_view name_of(Feature feature);
std::optional<Feature> feature_named(std::string_view name);
Features features_of(const Problem& problem);

}  // namespace attest
