// Works out lengths and layouts from a case's integer tensors, checking rules 6 and 16-25 on the way.
#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Needs the problem's sizes. Fills its lengths and layouts.
void resolve_geometry(Problem& problem);

// A tensor addressed by its strides alone. `field` names it in errors.
Layout dense_layout(const Tensor& tensor, std::string_view field);

}  // namespace attest
