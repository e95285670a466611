// Bugs that `builtin:fault=NAME` plants on purpose, to show that attest finds them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "attest/kernels/engines/builtin/fault.hpp"
#include "attest/reference/verdict.hpp"

namespace attest {

struct PlantedFault {
  builtin::Fault id;
  std::string_view name;
  // overflow, layout, empty, route, tail, range, sync, logits or arithmetic
  std::string_view family;
  std::string_view description;
  // How it can show, the usual way first. A wrong address, for one, may land on data, on poison or outside.
  std::vector<FaultKind> symptoms;
  Verdict verdict = Verdict::Fail;  // Hazard if the result can be right on a fair schedule
};

std::span<const PlantedFault> planted_faults();

}  // namespace attest
