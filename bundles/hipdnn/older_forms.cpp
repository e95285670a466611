#include "attest/bundles/hipdnn/older_forms.hpp"

#include <fmt/format.h>

#include "attest/reference/support/error.hpp"

namespace attest::hipdnn {
namespace {

// [B,S,H,D] dims with packed strides. No key marks them, and they read as a head-major tensor with room for
// only one sequence.
bool looks_sequence_major(const Tensor& tensor) {
  if (!tensor.ragged_offset || tensor.dims.size() != 4 || tensor.strides.size() != 4) return false;
  const auto& dims = tensor.dims;
  const auto& strides = tensor.strides;
  return dims[0] > 1 && dims[1] > 1 && dims[2] > 1 && strides[2] > 0 && strides[1] % dims[2] == 0 &&
         strides[1] / dims[2] == strides[2];
}

}  // namespace

std::vector<std::string> note_older_forms(const Graph& graph, const std::string& label) {
  const Attributes& attributes = graph.attributes;
  std::vector<std::string> notes;
  if (attributes.causal_mask) notes.emplace_back("causal_mask is deprecated; read as right_bound 0");
  if (attributes.causal_mask_bottom_right) {
    notes.emplace_back("causal_mask_bottom_right is deprecated; read as right_bound 0 with BOTTOM_RIGHT");
  }
  if (graph.has(Port::SeqLenQ) && graph.has(Port::SeqLenKv) && !attributes.padding_mask) {
    notes.emplace_back("seq_len tensors with padding_mask false are an older form; the lengths still apply");
  }
  if (attributes.mma_core_mode == "float") notes.emplace_back("mma_core_mode float is an older spelling of unset");

  const Tensor* query = graph.find(Port::Q);
  if (query == nullptr || !looks_sequence_major(*query)) return notes;
  constexpr std::string_view kFix = "swap the middle two dims and strides of every ragged tensor";
  if (query->ragged_multiplier == query->strides[1]) {
    throw InputError(fmt::format("{}: q: ragged dims in [B,S,H,D] order are an obsolete form; {}", label, kFix));
  }
  notes.push_back(
      fmt::format("q's ragged dims are read as [B,H,S,D], head-major; if they are the obsolete [B,S,H,D], {}", kFix));
  return notes;
}

}  // namespace attest::hipdnn
