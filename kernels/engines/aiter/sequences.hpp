// AITER's group mode: the sequences of a side lie one after another along a token axis, perhaps with gaps.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "attest/kernels/engines/aiter/checks.hpp"

namespace attest::aiter {

inline bool is_grouped(const Problem& problem) {
  return problem.layout(Port::Q).storage == Storage::Ragged || problem.layout(Port::K).storage == Storage::Ragged;
}

// The first row of each sequence of a ragged tensor, then the rows in all. An empty sequence has no place of its
// own, and starts where the one before it ends.
std::vector<int64_t> sequence_starts(const Layout& layout);

// The launcher's seqlen: S in batch mode, and the length of the token axis in group mode.
int64_t launcher_length(const Layout& layout);

// Sizes, storage and strides. The ports that the problem has must be all dense in batch mode; in group mode one table
// must describe all those of a side.
Refusal check_sides(const Problem& problem, std::span<const Port> query_side, std::span<const Port> key_side);

Decline decline_mode(const Problem& problem);

// Pairs of batch and query head; all of them for an empty sample.
std::set<std::pair<int64_t, int64_t>> sampled_heads(const Problem& problem, const Sample& sample);

// The same with heads of K.
std::set<std::pair<int64_t, int64_t>> sampled_kv_heads(const Problem& problem, const Sample& sample);

const SparseBuffer& scratch_named(const Plan& plan, std::string_view name);
BufferId add_scratch(Plan& plan, Scratch scratch);
BufferId add_int_table(Plan& plan, const std::string& name, std::span<const int64_t> values);

// Both are unset in batch mode.
struct SideTables {
  std::optional<BufferId> lengths;  // cumulative, without the gaps
  std::optional<BufferId> starts;
};
SideTables add_side_tables(Plan& plan, const Problem& problem, Port port);

void add_group_features(bool grouped, KernelProfile& profile);

// The entry points launch nothing for a side on which every sequence is empty, and fill its outputs themselves.
bool has_rows(const std::vector<int64_t>& lengths);
void fill_rows(const Problem& problem, Port port, const Sample& sample, double value, TensorData& data);

}  // namespace attest::aiter
