// The rules of the contract that need no lengths, offsets or tables. All throw InvalidGraph or Unsupported.
#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Every port names a well-formed tensor, and the ports and attributes in use go together.
void check_structure(const Graph& graph);

// Every tensor has the type and shape that the problem's sizes call for.
void check_shapes(const Problem& problem);

// Lower ranks get leading 1s.
Index4 shape_of(const Tensor& tensor);

// The length tensor that binds a port (rule 18), or none if its rows are not tokens.
std::optional<Port> length_port_of(Port port);
std::optional<Port> page_table_of(const Graph& graph, Port port);

}  // namespace attest
