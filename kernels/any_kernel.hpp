#pragma once

#include <string_view>

namespace attest {

// The name of a KernelProfile that stands for whichever kernel its graphs reach.
inline constexpr std::string_view kAnyKernel = "*";

}  // namespace attest
