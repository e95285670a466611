#include "attest/fuzz/routing/requests/meaning.hpp"

#include <bit>
#include <string_view>

#include "attest/reference/diagonals.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::routing {
namespace {

class Fingerprint {
 public:
  template <class... Parts>
  Fingerprint& add(const Parts&... parts) {
    (mix(parts), ...);
    return *this;
  }
  uint64_t value() const { return state_; }

 private:
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void mix(T part) {
    state_ = scramble(state_ + kGoldenGamma) ^ static_cast<uint64_t>(part);
  }
  void mix(double part) { mix(std::bit_cast<uint64_t>(part + 0.0)); }  // -0 is 0
  void mix(const std::string& text) { mix(std::hash<std::string>()(text)); }
  template <class A, class B>
  void mix(const std::pair<A, B>& pair) {
    add(pair.first, pair.second);
  }
  template <class T>
  void mix(const std::optional<T>& part) {
    mix(part.has_value());
    if (part) mix(*part);
  }
  template <class Container>
    requires requires(Container parts) { parts.size(); }
  void mix(const Container& parts) {
    mix(parts.size());
    for (const auto& part : parts) mix(part);
  }

  uint64_t state_ = 0;
};

uint64_t frame_of(const Case& spec) {
  const Attributes& attributes = spec.graph.attributes;
  Fingerprint frame;
  frame.add(spec.graph.direction, spec.graph.ports, spec.integers, spec.options, attributes.deterministic,
            attributes.dropout_probability, attributes.max_seq_len_kv, attributes.max_total_seq_len_q,
            attributes.max_total_seq_len_kv, attributes.implementation, attributes.mma_core_mode);
  for (const Tensor& tensor : spec.graph.tensors) {
    frame.add(tensor.uid, tensor.type, tensor.dims, tensor.strides, tensor.alignment, tensor.ragged_offset,
              tensor.ragged_multiplier, tensor.runtime_scalar, tensor.baked_value, tensor.alias.value_or(Alias{-1}).of,
              tensor.alias.value_or(Alias{}).byte_offset);
  }
  return frame.value();
}

}  // namespace

Meaning meaning_of(const Problem& problem) {
  Fingerprint scores;
  // A scale in a tensor reaches the kernel through memory, so it cannot show in a launch.
  scores.add(problem.has(Port::Scale) ? 0 : problem.scale, problem.attributes().softcap,
             problem.attributes().alibi_mask, problem.band.first_keys);

  Fingerprint these = scores;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (problem.queries[batch] == 0 || problem.keys[batch] == 0) continue;
    these.add(diagonals(problem.band, problem.queries[batch], problem.keys[batch]));
  }
  const bool fixed_lengths = problem.layout(Port::Q).lengths.empty() && problem.layout(Port::K).lengths.empty();
  const Band band = without_idle_bounds(problem.band, problem.max_queries, problem.max_keys);
  const Fingerprint any = fixed_lengths ? these : scores.add(band.left, band.right, band.diagonal);
  return {frame_of(problem.spec), any.value(), these.value()};
}

}  // namespace attest::routing
