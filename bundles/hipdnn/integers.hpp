// The lengths, ragged offsets and page tables that a hipDNN graph leaves to its test harness.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "attest/reference/cases/case.hpp"

namespace attest::hipdnn {

// Whether a tensor's values belong in Case::integers.
bool holds_integers(const Graph& graph, const Tensor& tensor);

// The number of elements of such a tensor. Throws Unsupported for too many.
int64_t integer_count(const Tensor& tensor);

// For SeqLenQ and SeqLenKv: the rows that each batch takes up in the side's ragged tensors, gaps included.
using BlockRows = std::map<Port, std::vector<int64_t>>;

// Draws those that are missing from the seed, so that they are valid beside those that are given.
// Throws InvalidGraph or Unsupported if the graph itself is at fault.
void complete_integers(Case& spec, const BlockRows& blocks = {});

}  // namespace attest::hipdnn
