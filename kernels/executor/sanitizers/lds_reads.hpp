// The LDS reads that a wave has issued and not yet waited for. A load into LDS can overtake them.
#pragma once

#include <cstdint>
#include <vector>

#include "attest/kernels/executor/sanitizers/lds_access.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

class LdsReads {
 public:
  struct Read {
    LdsAccess access;
    uint32_t ticket = 0;  // its place in the wave's queue, from 1
    uint32_t address = 0;
    int64_t issued_at = 0;
  };

  struct Overlap {
    const Read* read = nullptr;
    uint32_t byte = 0;
  };

  // The wave's current instruction, which has joined its queue.
  void add(const Wave& wave, const LdsAccess& access);
  void forget_up_to(uint32_t ticket);
  void clear() { reads_.clear(); }

  // The last read of a byte that `load` changes. A load's lanes lie at equal distances, in order.
  Overlap last_under(const LdsAccess& load, LaneMask changing) const;

 private:
  std::vector<Read> reads_;  // in order
};

}  // namespace attest::executor
