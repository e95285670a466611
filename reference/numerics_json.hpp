// Declared numerics as the protocol and route records spell them.
#pragma once

#include "attest/reference/numerics.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

DataType read_float_type(const JsonField& field);

// Leaves alone what `field` does not name.
void read_numerics(const JsonField& field, Numerics& numerics);

// Only what differs from Numerics().
Json numerics_to_json(const Numerics& numerics);

}  // namespace attest
