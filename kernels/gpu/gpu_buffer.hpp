// A binding's copy in a GPU's memory, between two guard zones of poison.
#pragma once

#include <optional>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/gpu/session.hpp"

namespace attest::gpu {

// Allocations that last for one run.
class Arena {
 public:
  explicit Arena(Session& session) : session_(session) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  Session& session() const { return session_; }
  Address allocate(uint64_t bytes);
  uint64_t bytes() const { return bytes_; }

 private:
  Session& session_;
  std::vector<Address> blocks_;
  uint64_t bytes_ = 0;
};

// Only the pages that hold data travel, so a tensor that spans gigabytes costs GPU memory but little time.
class GpuBuffer {
 public:
  // `scanner` is the code of scan.hip, or null, in which case all of a buffer is downloaded.
  GpuBuffer(Arena& arena, const Binding& binding, const Placement& placement, const CodeObject* scanner);

  const Binding& binding() const { return binding_; }
  Address address() const { return base_; }

  // Brings results back into the binding, and reports writes to the guard zones or to an input.
  void collect(std::vector<Diagnostic>& diagnostics) const;

 private:
  struct Range {
    uint64_t begin;
    uint64_t end;
  };

  void place(const Placement& placement);
  void fill(Address start, uint64_t bytes, uint64_t pattern) const;
  void upload() const;
  std::string download(Address start, uint64_t bytes) const;
  std::vector<Range> ranges_to_read() const;
  std::optional<int64_t> first_damage_to_guards() const;
  std::optional<int64_t> read_back() const;
  uint64_t size() const { return binding_.bytes->size(); }
  uint64_t guard_pattern() const;

  Arena& arena_;
  const Binding& binding_;
  const CodeObject* scanner_;
  uint64_t guard_;  // bytes on each side
  Address base_ = 0;
};

}  // namespace attest::gpu
