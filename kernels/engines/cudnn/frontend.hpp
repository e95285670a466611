// cudnn-frontend, whose headers are slow to compile, behind three functions. They run in the session's child.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "attest/reference/problem.hpp"

namespace attest::cudnn {

struct Prepared {
  std::string refusal;  // cuDNN's own words; empty if it has a plan
  std::string plan;     // the library's version and the plan's name
  int64_t workspace_bytes = 0;
};

// Such as "cuDNN 9.19.0": the library that was loaded, whatever the headers were. Throws gpu::DriverError.
std::string loaded_version();

// Throws gpu::DriverError if the library does not load. Building a plan compiles kernels, so the last one is kept.
Prepared prepare(const Problem& problem);

// For a problem that cuDNN does not refuse. Throws gpu::DriverError.
void execute(const Problem& problem, const std::map<Uid, uint64_t>& addresses, uint64_t workspace);

}  // namespace attest::cudnn
