// Makes one kernel's comparisons go the ways that they seldom go. It learns which size of a case each follows, as in
// "operand = keys % 64 - 37", and solves for that size.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "attest/fuzz/campaign/size_formula.hpp"
#include "attest/fuzz/generator/space.hpp"
#include "attest/kernels/tracing/value_profile.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {

class Steering {
 public:
  // True if some comparison went a way that it never had.
  bool learn(const Genes& genes, const Sizes& sizes, const ValueProfile& profile);

  // A case's genes with every size pinned, or nothing if no comparison can be steered yet.
  std::optional<Genes> propose(const Space& space, Random& random);

 private:
  static constexpr size_t kRelations = 3;

  struct Sample {
    std::shared_ptr<const Genes> genes;  // pinned to the sizes that the case had
    int64_t difference;
  };

  struct Site {
    std::deque<Sample> samples;               // the latest, each with a difference of its own
    std::array<int64_t, kRelations> cases{};  // in which each relation held, or that were aimed at it
    uint8_t relations = 0;
  };

  struct Goal {
    Site* site;
    size_t relation;
  };

  std::optional<Goal> draw_goal(Random& random);

  std::map<uint64_t, Site> sites_;
};

}  // namespace attest
