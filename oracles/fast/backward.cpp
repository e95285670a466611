#include "attest/oracles/fast/passes.hpp"
#include "attest/reference/error.hpp"

namespace attest::fast {

void run_backward(const Inputs&, Expected&) { throw Unsupported("the fast oracle has no backward pass yet"); }

}  // namespace attest::fast
