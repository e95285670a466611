#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace attest {

// What is tested and where, as the command line names them.
struct Target {
  std::string engine = "builtin";
  std::string arch = "gfx942";
  std::string device = "cpu";
  std::string oracle = "cpu";  // or "gpu": see gpu_oracle.hpp
  bool exact_mfma = false;

  bool operator==(const Target&) const = default;
};

// An empty device means "cpu", or "cuda" for what runs on NVIDIA's GPUs; an empty architecture means the device's.
// Throws Unsupported if it must ask a GPU that is not there, and InputError if the target has no exact MFMA.
Target choose_target(const std::string& engine, std::string arch, std::string device, bool exact_mfma = false);

// The two forms of the executor's MFMA, as flags and files name them.
constexpr std::string_view mfma_name(bool exact) { return exact ? "exact" : "fast"; }
// Whether it is the exact one. Empty for any other name.
std::optional<bool> mfma_named(std::string_view name);

}  // namespace attest
