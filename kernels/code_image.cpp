#include "attest/kernels/code_image.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/reference/support/error.hpp"
#endif

namespace attest {

std::string image_for(std::string image, [[maybe_unused]] std::string_view arch) {
#ifdef ATTEST_HAS_EXECUTOR
  try {
    if (is_offload_bundle(image)) return executor::unbundle(image, arch);
  } catch (const InputError&) {
    return image;
  }
#endif
  return image;
}

}  // namespace attest
