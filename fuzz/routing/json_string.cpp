#include "attest/fuzz/routing/json_string.hpp"

#include <nlohmann/json.hpp>

#include "attest/reference/json.hpp"

namespace attest::routing {

std::string json_string(std::string_view text) {
  bool plain = true;
  for (const unsigned char byte : text) plain &= byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\';
  if (!plain) return compact_json(Json(text));
  std::string quoted(text.size() + 2, '"');
  text.copy(quoted.data() + 1, text.size());
  return quoted;
}

}  // namespace attest::routing
