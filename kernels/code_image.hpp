// The forms in which AMD code comes: an ELF file, or an offload bundle that holds one for each of several targets.
#pragma once

#include <string>
#include <string_view>

namespace attest {

inline constexpr std::string_view kElfMagic = "\177ELF";
inline constexpr std::string_view kPlainBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
inline constexpr std::string_view kCompressedBundleMagic = "CCOB";

constexpr bool is_offload_bundle(std::string_view image) {
  return image.starts_with(kPlainBundleMagic) || image.starts_with(kCompressedBundleMagic);
}

// A bundle's entry for `arch`, so that hashes, listings and source lines speak of the code that runs. Anything else
// comes back as it is, a bundle without that entry too: it is for the device to refuse.
std::string image_for(std::string image, std::string_view arch);

}  // namespace attest
