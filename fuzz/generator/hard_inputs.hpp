// One fixed member of each family of inputs that campaigns draw, for users' own tests.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "attest/reference/cases/blueprint.hpp"

namespace attest::generator {

struct NamedInputs {
  std::string name;
  std::map<Port, Recipe> recipes;  // of Q, K and V
};

// Both read the sizes, the type and the scale of the blueprint.
std::vector<NamedInputs> hard_inputs(const Blueprint& blueprint);
// Between them, they show every key.
std::vector<NamedInputs> mask_probe_inputs(const Blueprint& blueprint);

}  // namespace attest::generator
