// The graphs that a campaign may draw: format "attest-fuzz-space" (docs/fuzzing.md).
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "attest/reference/feature.hpp"
#include "attest/reference/number_format.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

struct Space {
  // Empty lists leave the choice to each kernel's profile.
  std::vector<DataType> types;
  std::vector<std::pair<int64_t, int64_t>> head_sizes;
  Features require;
  Features forbid;
  int64_t max_batches = 64;
  int64_t max_heads = 128;
  int64_t max_length = 20000;
  bool huge_offsets = true;

  bool contains(const Problem& problem) const;
  bool operator==(const Space&) const = default;
};

Space read_space(const JsonField& document);
Json space_to_json(const Space& space);

Features read_features(const JsonField& names);
std::vector<std::string> feature_names(Features features);

}  // namespace attest
