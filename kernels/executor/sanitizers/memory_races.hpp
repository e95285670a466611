// Finds accesses to device memory, within a workgroup or by two, that conflict and that nothing puts in order.
#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "attest/kernels/executor/dispatch.hpp"
#include "attest/kernels/executor/observation.hpp"
#include "attest/kernels/executor/sanitizers/happens_before.hpp"

namespace attest::executor {

// Whether a diagnostic is one of this check's.
inline bool is_memory_race(const Diagnostic& diagnostic) {
  return diagnostic.kind == FaultKind::Race && diagnostic.buffer;
}

// One for a launch. Logs are gone through in the order of their workgroups, whichever thread hands one in first.
class MemoryRaces {
 public:
  explicit MemoryRaces(const Dispatch& dispatch) : dispatch_(dispatch), order_(dispatch.waves()) {}

  // Every workgroup that starts must hand in its log.
  void hand_in(AccessLog log);
  // For the log of a running workgroup that has grown large. It waits for the earlier workgroups, and empties it.
  void drain(AccessLog& log);
  // After an error, so that nobody waits for a log that will not come.
  void abandon();

  std::vector<Observation>& observations() { return observations_; }
  bool has_float_sums() const { return has_float_sums_; }  // by atomics, whose order decides the last bits
  // Stricter than having no race: no wave may have seen or overwritten another's store with no barrier between.
  bool is_order_free() const { return is_order_free_ && !dispatch_.program->has_global_atomics; }

 private:
  static constexpr uint64_t kLineBytes = 256;

  // An access to a dword.
  struct Cell {
    WaveNumber wave = 0;
    uint32_t ticket = 0;
    uint32_t value = 0;             // of a store
    uint32_t instruction : 28 = 0;  // its address, in dwords
    uint32_t bytes : 4 = 0;         // a bit for each
  };
  using Cells = std::array<Cell, kLineBytes / 4>;
  struct Line {
    // For each AccessKind, the last access and one that was not ordered with it. They are made when first needed.
    std::array<std::array<std::unique_ptr<Cells>, 2>, 5> kinds;
    bool has_stores = false;
    bool has_forgotten = false;  // an access that a third has pushed out
  };

  void go_through(const AccessLog& log);
  void check_lane(const AccessLog& log, const AccessLog::Access& access, const AccessLog::Lane& lane);
  void check_dword(const AccessLog& log, const AccessLog::Access& access, uint64_t address, const Cell& cell);
  void report(const AccessLog& log, const AccessLog::Access& access, uint64_t address, const Cell& earlier,
              AccessKind earlier_kind);

  const Dispatch& dispatch_;
  std::mutex mutex_;
  std::condition_variable turn_;
  std::map<uint64_t, AccessLog> waiting_;
  bool is_abandoned_ = false;
  uint64_t next_order_ = 0;
  std::vector<Dim3> workgroups_;  // that have been begun, in order

  HappensBefore order_;
  std::unordered_map<uint64_t, Line> lines_;
  std::pair<uint64_t, Line*> last_line_{UINT64_MAX, nullptr};
  std::set<std::pair<uint32_t, const Region*>> reported_;
  std::vector<Observation> observations_;
  bool has_float_sums_ = false;
  bool is_order_free_ = true;
};

}  // namespace attest::executor
