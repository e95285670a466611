#include "attest/kernels/executor/sanitizers/happens_before.hpp"

#include <algorithm>

namespace attest::executor {
namespace {

constexpr size_t kMaxFlagsSeen = 256;

}  // namespace

void HappensBefore::Seen::add(uint64_t flag, WaveNumber last) {
  is_everything = is_everything || flags.size() >= kMaxFlagsSeen;
  if (is_everything && !flags.empty()) return;
  WaveNumber& known = flags[flag];
  known = std::max(known, last);
}

void HappensBefore::Seen::add(const Seen& other) {
  is_everything = is_everything || other.is_everything;
  for (const auto& [flag, last] : other.flags) {
    add(flag, last);
    if (is_everything) break;
  }
}

void HappensBefore::begin_workgroup(uint64_t order) {
  first_wave_ = order * kMaxWaves;
  at_barrier_ = {};
  seen_ = {};
}

void HappensBefore::barrier(const AccessLog::Barrier& barrier) {
  at_barrier_ = barrier.waves;
  Seen shared;
  for (const Seen& own : seen_) shared.add(own);
  if (!shared.flags.empty()) seen_.fill(shared);
}

void HappensBefore::acquire(int wave, uint64_t flag) {
  const auto found = flags_.find(flag);
  if (found == flags_.end()) return;
  seen_[wave].add(flag, id_of(kMaxWaves - 1));
  seen_[wave].add(found->second.inherited);
}

void HappensBefore::release(int wave, uint64_t flag, Tickets tickets) {
  Flag& written = flags_[flag];
  written.inherited.add(seen_[wave]);
  // An operation that this wave issued after the barrier, such as a fence's, finishes after all from before it.
  const bool is_fenced = tickets.finished > at_barrier_[wave].issued;
  for (int other = 0; other < waves_; ++other) {
    const Tickets& then = at_barrier_[other];
    const uint32_t finished = other == wave ? tickets.finished : (is_fenced ? then.issued : then.finished);
    uint32_t& known = written.finished[id_of(other)];
    known = std::max(known, finished);
  }
}

bool HappensBefore::was_handed_over(WaveNumber earlier, uint32_t ticket, int wave) const {
  return seen_[wave].is_everything || std::ranges::any_of(seen_[wave].flags, [&](const auto& seen) {
           const auto& finished = flags_.at(seen.first).finished;
           const auto found = finished.find(earlier);
           return earlier <= seen.second && found != finished.end() && ticket <= found->second;
         });
}

}  // namespace attest::executor
