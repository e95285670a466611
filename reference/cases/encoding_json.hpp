// An object with an Encoding for some of "q", "k" and "v", as recipes and route spaces write it.
#pragma once

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

Encodings read_encodings(const JsonField& field);
Json encodings_to_json(const Encodings& encodings);

}  // namespace attest
