// Whether stored answers are whole, and still the right ones.
#pragma once

#include <string>
#include <vector>

#include "attest/bundles/golden/bundle_file.hpp"

namespace attest {

struct Verification {
  enum class Result {
    Pass,
    Corrupt,  // the file is not what was written
    Changed,  // the file is whole, and its answers are not today's
  };

  Result result = Result::Pass;
  std::vector<std::string> messages;
  int64_t exact_rows = 0;  // that the exact oracle confirmed
};

// Throws Unsupported if the two oracles disagree with each other.
Verification verify_bundle(const StoredBundle& stored, int threads);

// Judges a hipDNN bundle's outputs as those of a kernel that rounds P to the type of Q. `today` is its make_bundle().
Verification verify_outputs(const Bundle& today, const TensorData& outputs, int threads);

}  // namespace attest
