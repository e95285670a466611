// When two requests mean the same, however they are spelt.
#pragma once

#include <cstdint>

#include "attest/reference/problem.hpp"

namespace attest::routing {

// Fingerprints. The last two compare only between requests of one frame.
struct Meaning {
  uint64_t frame = 0;          // tensors, lengths, options: all but the band, the scale, the softcap and ALiBi
  uint64_t any_lengths = 0;    // equal if the results are, whatever lengths arrive at run time
  uint64_t these_lengths = 0;  // equal if the results are at the lengths of the case
};

Meaning meaning_of(const Problem& problem);

}  // namespace attest::routing
