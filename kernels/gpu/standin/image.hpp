// HIP takes an image without its size.
#pragma once

#include <string>

namespace attest::standin {

// The ELF file at `image`, or the one for `arch` in the offload bundle there. Throws InputError.
std::string code_at(const void* image, const std::string& arch);

}  // namespace attest::standin
