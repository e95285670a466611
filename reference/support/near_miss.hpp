#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace attest {

std::string lower_case(std::string_view text);

class JsonField;

// The name that `typed` was probably meant to be: one that differs in letter case, in dashes for underscores, or in a
// letter or two. Nothing if `typed` is itself among the names.
std::optional<std::string> near_miss(std::string_view typed, std::span<const std::string> names, size_t most_edits = 2);

// `; did you mean "name"?` for a near miss, and else nothing.
std::string did_you_mean(std::string_view typed, std::span<const std::string> names);

// For an object of a format that others extend. A key of theirs is ignored, and a near miss of one of `keys` throws
// InputError.
void refuse_near_misses(const JsonField& object, std::initializer_list<std::string_view> keys);

}  // namespace attest
