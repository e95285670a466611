// Every other call of HIP links, and makes the run `unjudged` by its name.
#include "attest/kernels/rocm/standin/runtime.hpp"

using namespace attest::standin;

namespace {

Status lack_call(const char* name) {
  return serve([name] { return lack(name); }, Status::NotSupported);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are the runtime's names
#define LACKS(name) \
  extern "C" Status name() { return lack_call(#name); }
#include "attest/kernels/rocm/standin/lacking_calls.inc"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
