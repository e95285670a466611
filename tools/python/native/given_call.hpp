// A call of attention whose tensors lie in the caller's memory, and the problem that it poses.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "attest/reference/problem.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest::python {

// Its dims are [B,H,S,D], or [1,H,tokens,D] if its sequences are packed, or [pages,H,page size,D].
struct GivenTensor {
  DataType type = DataType::Float;
  Index4 dims{};
  Index4 strides{};                 // in elements
  const std::byte* data = nullptr;  // null for an output that is not given, or an O or Stats that is to be derived
};

// The sequences of Q, or those of K and V.
struct GivenSide {
  std::vector<int64_t> lengths;  // empty on both sides if every row is live
  std::vector<int64_t> starts;   // if packed: the first token of each, and then the end
};

struct GivenCall {
  std::map<Port, GivenTensor> tensors;
  Attributes attributes;
  double scale = 1;  // the attribute is too narrow for a call in fp64
  GivenSide queries;
  GivenSide keys;
  std::vector<int64_t> pages;  // the block table, row after row

  // Where the caller keeps the first element of a logical row.
  Index4 place_of(const Layout& layout, Port port, int64_t batch, int64_t head, int64_t row) const;
};

Problem problem_of(const GivenCall& call);

// A copy of the rows that the problem uses.
TensorData data_of(const GivenCall& call, const Problem& problem, int threads);

}  // namespace attest::python
