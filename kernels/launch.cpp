#include "attest/kernels/launch.hpp"

#include <fmt/format.h>

namespace attest {

std::string describe(const PointerArgument& pointer) {
  const char* space = pointer.buffer.space == BufferId::Space::Scratch ? "s" : "";
  return pointer.byte_offset == 0 ? fmt::format("@{}{}", space, pointer.buffer.index)
                                  : fmt::format("@{}{}{:+x}", space, pointer.buffer.index, pointer.byte_offset);
}

}  // namespace attest
