#pragma once

#include <string>

namespace attest {

// What is tested and where, as the command line names them.
struct Target {
  std::string engine = "builtin";
  std::string arch = "gfx942";
  std::string device = "cpu";
  std::string oracle = "cpu";  // or "gpu": see gpu_oracle.hpp

  bool operator==(const Target&) const = default;
};

// An empty device means "cpu", or "cuda" for what runs on NVIDIA's GPUs; an empty architecture means the device's.
// Throws Unsupported if it must ask a GPU that is not there.
Target choose_target(const std::string& engine, std::string arch, std::string device);

}  // namespace attest
