// A number inside a kernel as slope * term + constant, where the term is one simple expression in a case's sizes.
#pragma once

#include <bitset>
#include <optional>
#include <span>

#include "attest/fuzz/generator/genes.hpp"
#include "attest/fuzz/generator/space.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {

using SizeSet = std::bitset<kSizeCount>;

inline constexpr size_t kFewestPoints = 4;  // any line passes through two, and chance may add a third

struct SizeTerm {
  enum class Form : uint8_t { Plain, Remainder, Quotient, Tiles, Sum, Difference, Product };

  Form form = Form::Plain;
  Size size = kQueries;
  Size other = kQueries;  // of the last three forms; else the same
  int64_t tile = 1;

  int64_t of(const Sizes& sizes) const;
};

class SizeFormula {
 public:
  struct Point {
    Sizes sizes;
    int64_t value;  // no two points have the same
  };

  // The formula that explains most points. The others may come from a sequence that is not the first.
  static std::optional<SizeFormula> fit(std::span<const Point> points, Random& random);

  // Changes one size that is not yet settled, and settles it, so that the number has this sign and lies as near to 0
  // as it can. False if no size in the space does that.
  bool solve(int sign, const Space& space, Random& random, Sizes& sizes, SizeSet& settled) const;

 private:
  SizeFormula(SizeTerm term, int64_t slope, int64_t constant) : term_(term), slope_(slope), constant_(constant) {}
  int64_t of(const Sizes& sizes) const { return slope_ * term_.of(sizes) + constant_; }

  SizeTerm term_;
  int64_t slope_;
  int64_t constant_;
};

}  // namespace attest
