// hipDNN's graph JSON.
#pragma once

#include "attest/reference/graph.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

// Whether a graph document has an SDPA node at all, so that a walk can skip other operations.
bool has_sdpa_node(const JsonField& document);

// Throws InputError for malformed JSON, and Unsupported, by name, for what attest does not handle.
Graph read_graph(const JsonField& document);
Json graph_to_json(const Graph& graph);

// A node's `attributes` or `parameters`.
Alias read_alias(const JsonField& field);
Attributes read_attributes(const JsonField& settings);

}  // namespace attest
