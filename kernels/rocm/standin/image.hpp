// HIP takes an image without its size.
#pragma once

#include <string>

namespace attest::standin {

// A copy of the ELF file or offload bundle at `image`. One that is damaged is cut where the readable memory ends, and
// left for attest to refuse. Throws std::runtime_error if it is neither, or does not give its size.
std::string image_at(const void* image);

}  // namespace attest::standin
