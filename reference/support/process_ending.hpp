#pragma once

#include <string>

namespace attest {

// For a status from waitpid: "exited with status 1", or "was killed by signal 11 (Segmentation fault)".
std::string describe_ending(int status);

}  // namespace attest
