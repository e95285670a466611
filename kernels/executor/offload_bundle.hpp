// Clang's offload bundles, plain and compressed: one file with a code object for each of several targets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace attest::executor {

inline constexpr uint64_t kMaxBundleBytes = uint64_t{1} << 30;  // once decompressed

// What follows the architecture in the name of the executor's device, as in that of an MI300X by default.
inline constexpr std::string_view kTargetFeatures = ":sramecc+:xnack-";

// The code object that HIP would take for `arch`; with no `arch`, that of the only architecture in the bundle. Other
// bytes may follow the bundle. Throws InputError if it is damaged or too large, or holds no such code.
std::string unbundle(std::string_view bundle, std::string_view arch);

}  // namespace attest::executor
