// Facets of single tensors, such as "do.row_stride" or "q,k,v.bytes".
#pragma once

#include <optional>

#include "attest/fuzz/triage/facets.hpp"

namespace attest {

// It has a value for each of the named ports that a graph uses. "any" names all that have a row for each token.
std::optional<Facet> tensor_facet(const std::string& key);

// In the order of DataType.
std::vector<std::string> data_type_names();

}  // namespace attest
