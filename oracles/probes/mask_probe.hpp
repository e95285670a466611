// Inputs that reveal which keys each row attends to, with no tolerance: Q is zero, so every visible key has the same
// weight, and V is a slice of the identity, so column x of O is zero exactly if key `first + x` is hidden. A backward
// probe puts the identity in dO and reads dV, which reveals a slice of the queries.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "attest/oracles/probes/mask_picture.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {

// The same shapes and layouts with inputs that reveal Dv keys (backward: queries) from `first` on. ALiBi and seeded
// dropout are switched off. It is an ordinary case: the bound of a hidden key's column is zero.
Case as_mask_probe(Case spec, int64_t first);

struct MaskDiagnosis {
  std::string summary;  // such as "bottom-right, left bound 33, right bound 0; asked for top-left, ..."
  std::string topic;    // the same without numbers, such as "left bound"
  MaskPicture picture;  // of the first head that differs
  std::string drawing;  // the same in a few lines of text
  Case probe;           // one run that shows a difference
  int runs = 0;
};

// Makes the inputs of a problem, runs the engine and returns the buffers; nothing if it declined or did not finish.
using ProbeRunner = std::function<std::optional<TensorData>(const Problem&)>;

// Says how the engine's mask differs from the contract's. Returns nothing if it does not, or if the outputs cannot be
// read as a mask: NaN, negative weights, or a pattern that follows the output's columns and not the keys. If
// `max_runs` slices cannot cover every key, they are spread evenly and include the first and the last.
std::optional<MaskDiagnosis> diagnose_mask(const Case& spec, const ProbeRunner& run, int max_runs = 48);

}  // namespace attest
