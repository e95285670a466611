#include "attest/fuzz/routing/record/json_string.hpp"

#include <nlohmann/json.hpp>

#include "attest/reference/support/json.hpp"

namespace attest::routing {

bool needs_no_escapes(std::string_view text) {
  // No early exit, so that the loop is vectorised.
  unsigned char special = 0;
  for (const unsigned char byte : text) special |= byte < ' ' || byte >= 0x7F || byte == '"' || byte == '\\';
  return special == 0;
}

std::string json_string(std::string_view text) {
  if (!needs_no_escapes(text)) return compact_json(Json(text));
  std::string quoted(text.size() + 2, '"');
  text.copy(quoted.data() + 1, text.size());
  return quoted;
}

}  // namespace attest::routing
