#pragma once

#include <string>

#include "attest/reference/problem.hpp"

namespace attest {

// Such as "bfloat16 B=2 H=4/1 Sq=3 Skv=65 D=128, bottom-right, right bound 0".
std::string describe(const Problem& problem);

}  // namespace attest
