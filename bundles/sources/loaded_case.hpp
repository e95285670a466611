#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "attest/oracles/oracle.hpp"

namespace attest {

// For each engine, as hipDNN names it, the architectures on which it claims to accept the graph.
using SupportClaims = std::map<std::string, std::set<std::string>>;

// A case with whatever its files hold besides. It may break the contract: resolve() says.
struct LoadedCase {
  std::string label;
  Case spec;
  // As from materialize(), but with the stored bytes in every input, a backward case's O and Stats included.
  std::optional<TensorData> inputs;
  std::optional<Expected> expected;  // of an HDF5 bundle
  TensorData outputs;                // of a hipDNN bundle, as its generator rounded them
  bool expected_rejection = false;
  bool is_only_routed = false;  // its metadata asks that an engine accept it, and not that it run
  std::set<Uid> derived;        // tensors that attest has added to the graph, and that have no file
  SupportClaims claims;
  std::vector<std::string> notes;  // obsolete or ambiguous forms, and how each was read; they name no file
};

struct LoadOptions {
  bool older_left_bound = false;  // in hipDNN's files, left_bound L keeps L + 1 keys
  std::optional<uint64_t> seed;   // replaces the seed of a case that has no stored data
  bool judges_outputs = false;    // the caller judges a hipDNN bundle's stored outputs, so it needs every .bin file
};

}  // namespace attest
