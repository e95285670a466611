// Bugs that `builtin:fault=NAME` plants on purpose, to show that attest finds them.
#pragma once

#include <span>
#include <string_view>

#include "attest/kernels/engines/builtin/fault.hpp"
#include "attest/reference/verdict.hpp"

namespace attest {

struct PlantedFault {
  builtin::Fault id;
  std::string_view name;
  // overflow, layout, empty, route, tail, range, sync, logits or arithmetic
  std::string_view family;
  std::string_view description;
  // The finding that tells most about it. It may show in other ways too: a wrong address, for one, can land on data,
  // on poison or outside the buffer.
  FaultKind kind;
  Verdict verdict = Verdict::Fail;
};

std::span<const PlantedFault> planted_faults();

}  // namespace attest
