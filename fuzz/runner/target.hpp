#pragma once

#include <string>

namespace attest {

// What is tested and where, as the command line names them.
struct Target {
  std::string engine = "builtin";
  std::string arch = "gfx942";
  std::string device = "cpu";

  bool operator==(const Target&) const = default;
};

}  // namespace attest
