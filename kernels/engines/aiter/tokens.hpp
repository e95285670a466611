// What the decoding launchers share: queries as [tokens, heads, columns], and the pages of a cache as flat lists.
#pragma once

#include "attest/kernels/engines/aiter/checks.hpp"

namespace attest::aiter {

// In elements.
int64_t token_stride(const Problem& problem, Port port);

// K and V have one page size and one list of pages, and so do their descales.
Refusal check_paging(const Problem& problem);
// Heads are packed, and each sequence's tokens follow those of the one before. `is_packed`: tokens are packed too.
Refusal check_tokens(const Problem& problem, Port port, bool is_packed);

// `view` is the first columns of `owner`, and no other input is a view.
Refusal check_latent_view(const Problem& problem, Port owner, Port view);

struct PageLists {
  BufferId starts;  // of each sequence's pages in the next
  BufferId pages;
  BufferId last_rows;  // that each sequence has in its last page
  BufferId query_starts;
};
PageLists add_page_lists(Plan& plan, const Problem& problem);
std::vector<int64_t> page_counts(const Problem& problem);

// One fp32 number. Null if the operand has no descale.
std::optional<BufferId> scalar_descale(const Problem& problem, Port operand);
Refusal check_scalar_descales(const Problem& problem, std::span<const Port> operands);

// The bytes of one row of an input, as they are stored.
void read_stored_row(const Layout& layout, const TensorData& data, const Index4& start, std::span<std::byte> bytes);

}  // namespace attest::aiter
