// A plan as one line of text that holds no address, so that equal launches have equal texts on any machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "attest/kernels/launch.hpp"

namespace attest::routing {

// "SYMBOL grid=1,8,2 block=256,1,1 lds=0 args=@0,@1+10,0*6,3f800000 ... workspace=4096". Arguments are 32-bit words
// in hex; 0*6 is six zeros, and @ is a pointer into a tensor (by uid) or a scratch buffer (s0), two words wide.
std::string launch_text(const Plan& plan);

struct LaunchDifference {
  std::string field;  // such as "grid" or "argument at byte 24"
  std::string base;
  std::string head;
};

// The first field in which two unequal texts differ.
LaunchDifference first_difference(std::string_view base, std::string_view head);

}  // namespace attest::routing
