// The observer that answers a TraceRequest.
#pragma once

#include <span>
#include <vector>

#include "attest/kernels/executor/observer.hpp"
#include "attest/kernels/tracing/trace.hpp"

namespace attest::executor {

class Tracer : public Observer {
 public:
  // Both must outlive the tracer.
  Tracer(const TraceRequest& request, Trace& trace) : request_(request), trace_(trace) {}

  // Around a run, which must not be sanitized: that would repeat the launches.
  void begin(std::span<const Launch> launches);
  void end() { settle_stores(); }

  void before(Wave& wave) override;
  void writes(Wave& wave, int lane, uint64_t address, uint32_t bytes) override;

 private:
  WaveId id_of(const Wave& wave) const;
  void settle_stores();

  const TraceRequest& request_;
  Trace& trace_;
  std::span<const Launch> launches_;
  size_t first_launch_ = 0;
  const SparseBuffer* written_ = nullptr;  // set until the last stores have their `after`
  bool is_at_hit_ = false;                 // the current instruction is that of the last hit
  std::vector<bool> stops_;                // for each instruction of the followed wave's program
};

}  // namespace attest::executor
