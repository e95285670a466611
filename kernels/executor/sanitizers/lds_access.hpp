// The bytes of LDS that one instruction touches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

struct LdsRange {
  uint32_t begin = 0;
  uint32_t end = 0;

  bool overlaps(const LdsRange& other) const { return begin < other.end && other.begin < end; }
  LdsRange joined(const LdsRange& other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }
};

// Covers all that was added, in few ranges: neighbours are joined across the padding between them.
class LdsRanges {
 public:
  void add(const LdsRange& range) {
    constexpr uint32_t kPadding = 64;
    const LdsRange reach{range.begin - std::min(range.begin, kPadding), range.end + kPadding};
    const auto near = std::ranges::find_if(ranges_, [&](const LdsRange& each) { return each.overlaps(reach); });
    if (near == ranges_.end()) return ranges_.push_back(range);
    *near = near->joined(range);
  }
  bool overlap(const LdsRange& range) const {
    return std::ranges::any_of(ranges_, [&](const LdsRange& each) { return each.overlaps(range); });
  }
  void clear() { ranges_.clear(); }

 private:
  std::vector<LdsRange> ranges_;
};

struct LdsAccess {
  Row addresses;
  LaneMask lanes = 0;
  uint32_t bytes = 0;  // of each lane
  LdsRange range;      // whole dwords that hold all of those bytes
};

}  // namespace attest::executor
