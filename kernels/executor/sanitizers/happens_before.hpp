// Which earlier accesses to device memory are sure to be done before a wave's next one.
//
// A barrier orders the waves of a workgroup, which share one path to memory. Nothing orders workgroups but a hand-off:
// one waits for its accesses and then writes a flag with an atomic, and the other reads that flag with an atomic.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>

#include "attest/kernels/executor/sanitizers/access_log.hpp"

namespace attest::executor {

// A wave of the launch: its workgroup's place in the order, times kMaxWaves, plus its own index.
using WaveNumber = uint32_t;

// It is told of one workgroup after another.
class HappensBefore {
 public:
  explicit HappensBefore(int waves) : waves_(waves) {}

  void begin_workgroup(uint64_t order);
  void barrier(const AccessLog::Barrier& barrier);
  void acquire(int wave, uint64_t flag);
  void release(int wave, uint64_t flag, Tickets tickets);

  WaveNumber id_of(int wave) const { return first_wave_ + wave; }

  // `ticket` is the earlier access's place among the vector memory operations of its wave.
  bool is_ordered(WaveNumber earlier, uint32_t ticket, int wave) const {
    if (earlier >= first_wave_ && (earlier == id_of(wave) || ticket <= at_barrier_[earlier - first_wave_].issued)) {
      return true;
    }
    return !seen_[wave].flags.empty() && was_handed_over(earlier, ticket, wave);
  }

 private:
  // The flags that were read, each with the last wave whose write to it may have been seen.
  struct Seen {
    std::map<uint64_t, WaveNumber> flags;
    bool is_everything = false;  // too many to follow, so that no race is claimed

    void add(uint64_t flag, WaveNumber last);
    void add(const Seen& other);
  };

  struct Flag {
    std::unordered_map<WaveNumber, uint32_t> finished;  // by the time that it was written
    Seen inherited;
  };

  bool was_handed_over(WaveNumber earlier, uint32_t ticket, int wave) const;

  int waves_;  // in a workgroup
  WaveNumber first_wave_ = 0;
  std::array<Tickets, kMaxWaves> at_barrier_;
  std::array<Seen, kMaxWaves> seen_;
  std::unordered_map<uint64_t, Flag> flags_;
};

}  // namespace attest::executor
