// Makes a case of a hipDNN graph and the files around it.
#pragma once

#include <optional>
#include <string>

#include "attest/bundles/sources/loaded_case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::hipdnn {

struct Sources {
  std::string label;
  JsonField graph;
  std::optional<JsonField> meta;
  std::optional<std::string> tensor_prefix;  // see tensor_file()
};

// Lengths, offsets and tables come from the first that has them of: the .bin files, the metadata's `inputs`,
// its `config`, the seed.
LoadedCase load(const Sources& sources, const LoadOptions& options);

}  // namespace attest::hipdnn
