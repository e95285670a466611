#include "attest/kernels/executor/sanitizers/lds_reads.hpp"

#include <algorithm>

namespace attest::executor {

void LdsReads::add(const Wave& wave, const LdsAccess& access) {
  // Forgetting moves the rest, so it waits until there is much to forget.
  if (reads_.size() >= size_t{4} * Waits::kMaxLgkmcnt) forget_up_to(wave.waits.lds.finished());
  reads_.push_back({access, wave.waits.lds.issued(), wave.current->address, wave.waits.clock});
}

void LdsReads::forget_up_to(uint32_t ticket) {
  reads_.erase(reads_.begin(), std::ranges::upper_bound(reads_, ticket, {}, &Read::ticket));
}

LdsReads::Overlap LdsReads::last_under(const LdsAccess& load, LaneMask changing) const {
  const uint32_t start = load.addresses[0];
  const uint32_t slot = load.addresses[1] - start;
  for (auto read = reads_.rbegin(); read != reads_.rend() && changing != 0; ++read) {
    if (!read->access.range.overlaps(load.range)) continue;
    for (LaneMask lanes = read->access.lanes; lanes != 0; lanes &= lanes - 1) {
      const uint32_t first = read->access.addresses[std::countr_zero(lanes)];
      const uint32_t end = std::min(first + read->access.bytes, start + slot * kLanes);
      for (uint32_t byte = std::max(first, start); byte < end; ++byte) {
        if (has_lane(changing, (byte - start) / slot) && (byte - start) % slot < load.bytes) return {&*read, byte};
      }
    }
  }
  return {};
}

}  // namespace attest::executor
