#pragma once

#include <string>
#include <string_view>

namespace attest::routing {

bool needs_no_escapes(std::string_view text);

// The text in quotes, as JSON. Records are written without a document tree, which would cost more than routing.
std::string json_string(std::string_view text);

}  // namespace attest::routing
