// The bytes of a problem's tensors.
#pragma once

#include <map>
#include <span>

#include "attest/reference/problem.hpp"
#include "attest/reference/sparse_buffer.hpp"

namespace attest {

using TensorData = std::map<Uid, SparseBuffer>;

// Both are NaN in every floating type. They differ where the type allows it, so that an element that was never
// written can be told from one into which an unused input leaked.
uint64_t input_poison(DataType type);
uint64_t output_poison(DataType type);

// What the input bytes that hold no live element contain.
enum class UnusedBytes { Poison, Zero };

inline constexpr double kMaxFootprint = 0x1p33;

// About how many bytes of memory the tensors take once they are filled.
double footprint(const Problem& problem, const Sample& sample = {});

// A buffer for every tensor in use, ragged offsets and scalars included. Live input elements follow their
// recipes; every other byte is poison (rules 31-34). The O and Stats of a backward problem stay poison until
// the oracle derives them. With a sample, only the heads that it needs are filled. Throws Unsupported
// above kMaxFootprint.
TensorData materialize(const Problem& problem, const Sample& sample = {}, int threads = 1,
                       UnusedBytes unused = UnusedBytes::Poison);

// Columns from 0 of one row.
void read_row(const Layout& layout, const SparseBuffer& buffer, int64_t batch, int64_t head, int64_t row,
              std::span<double> values);
void write_row(const Layout& layout, SparseBuffer& buffer, int64_t batch, int64_t head, int64_t row,
               std::span<const double> values);

// The bits of the element at an element offset.
uint64_t read_bits(const SparseBuffer& buffer, DataType type, int64_t offset);
void write_bits(SparseBuffer& buffer, DataType type, int64_t offset, uint64_t bits);

double read_element(const Problem& problem, const TensorData& data, Port port, const Index4& at = {});

// The descale of an element of Q, K or V, or 1 if it has none.
double read_descale(const Problem& problem, const TensorData& data, Port operand, const Index4& at);
// Multiplies the row of Q, K or V that begins at `start` by its descales.
void apply_descales(const Problem& problem, const TensorData& data, Port operand, const Index4& start,
                    std::span<double> row);

}  // namespace attest
