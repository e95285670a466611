// Forms that some of hipDNN's engines take, restated in the contract's terms. No byte of any tensor moves.
#pragma once

#include <optional>
#include <string>

#include "attest/bundles/sources/loaded_case.hpp"

namespace attest::hipdnn {

// Stats of rank 3, lengths of rank 1 and page tables of rank 2.
void raise_ranks(Graph& graph);

// A Q of one batch beside the page table of several holds all their queries, one sequence after another. Q and its
// outputs become ragged. The lengths come from the case or its files; without any, the tokens are shared out evenly.
void unpack_queries(LoadedCase& loaded, const std::optional<std::string>& tensor_prefix);

}  // namespace attest::hipdnn
