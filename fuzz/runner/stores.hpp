// From an element of an output to the instruction that stored it.
#pragma once

#include "attest/fuzz/triage/finding.hpp"
#include "attest/kernels/tracing/trace.hpp"
#include "attest/reference/layout.hpp"

namespace attest {

WatchedBytes bytes_of(const Layout& layout, int64_t element_offset);

// The offset of an element in which two unequal copies of a tensor differ.
int64_t first_changed_element(const Layout& layout, const SparseBuffer& a, const SparseBuffer& b);

// Gives the finding the source line of the trace's last store, if there was one.
void add_last_store(const Trace& trace, Finding& finding);

}  // namespace attest
