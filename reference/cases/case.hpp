#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "attest/reference/cases/recipe.hpp"
#include "attest/reference/graph.hpp"

namespace attest {

using Options = std::map<std::string, std::string>;

// Where a device puts the buffers. A correct kernel does not care.
struct Placement {
  bool exact_alignment = false;          // each base is a multiple of the declared alignment and of nothing larger
  bool straddle = false;                 // a 4 GiB line of the address space falls inside each buffer
  std::map<Uid, int64_t> start_offsets;  // these tensors start so many bytes past a line of kLineBytes

  static constexpr int64_t kLineBytes = 256;

  bool operator==(const Placement&) const = default;
};

// Everything that decides one run. A value: it gives the same bytes on any machine and thread count.
struct Case {
  Graph graph;
  uint64_t seed = 0;
  // Lengths, ragged offsets, page tables and the dropout seed and offset, in logical order. A packed page
  // table lists its whole buffer.
  std::map<Uid, std::vector<int64_t>> integers;
  std::map<Uid, Recipe> recipes;  // an input with no entry gets its port's default
  Options options;                // of the engine
  Placement placement;

  bool operator==(const Case&) const = default;
};

}  // namespace attest
