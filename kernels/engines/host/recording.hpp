// A call whose launches are written down and not run.
#pragma once

#include <map>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/host/call.hpp"

namespace attest::host {

class Recording final : public Call {
 public:
  Recording(std::span<const Binding> tensors, Hints hints) : Call(tensors, {}, std::move(hints)) {}

  std::vector<RoutedKernel> kernels() const;  // the largest first, which is taken for the main one
  Plan take_plan() { return std::move(plan_); }

 private:
  void take_launch(const rocm::Caller& caller, const Launch& launch) override;
  bool take_step(const rocm::Caller& caller, const nlohmann::json& step) override;

  void add_kernel(RoutedKernel kernel, size_t size);
  // Allocations are numbered as they first appear, so that where they lie, and those that go unused, do not matter.
  std::optional<PointerArgument> locate(const rocm::Caller& caller, uint64_t address);

  Plan plan_;
  std::vector<std::pair<size_t, RoutedKernel>> kernels_;
  std::map<uint64_t, size_t> scratch_positions_;  // by serial number
};

}  // namespace attest::host
