// What a blueprint is drawn from.
#pragma once

#include <array>
#include <cstdint>

#include "attest/fuzz/generator/space.hpp"
#include "attest/reference/problem.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

// The numbers of a case that guidance can set. Lengths are those of the first sequence.
enum Size : uint8_t { kQueries, kKeys, kBatches, kKvHeads, kGroupSize, kLeftBound, kRightBound, kPageSize, kSizeCount };
using Sizes = std::array<int64_t, kSizeCount>;  // 0 for one that is absent

Sizes sizes_of(const Problem& problem);

// The most that the space allows for one size, given the others.
int64_t limit_of(Size size, const Space& space, const Sizes& sizes);

struct Genes {
  std::array<uint64_t, 7> seeds{};  // one for each part of the blueprint
  Sizes pins{};                     // each that is not 0 replaces what is drawn

  bool operator==(const Genes&) const = default;
};
inline constexpr size_t kShapeGene = 1;

Sizes read_sizes(const JsonField& field);
Json sizes_to_json(const Sizes& sizes);
Genes read_genes(const JsonField& field);
Json genes_to_json(const Genes& genes);

}  // namespace attest
