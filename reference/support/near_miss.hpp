#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace attest {

// The name that `typed` was probably meant to be: one that differs in letter case, in dashes for underscores, or in a
// letter or two. Nothing if `typed` is itself among the names.
std::optional<std::string> near_miss(std::string_view typed, std::span<const std::string> names);

}  // namespace attest
