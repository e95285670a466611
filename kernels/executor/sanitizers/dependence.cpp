#include "attest/kernels/executor/sanitizers/dependence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"
#include "attest/kernels/executor/sanitizers/memory_races.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kPage = SparseBuffer::kPageSize;

bool is_output(const Binding& binding) { return binding.writable && binding.id.space == BufferId::Space::Tensor; }

// An engine asks for a zeroed workspace by making zero its poison.
bool is_undefined_workspace(const Binding& binding) {
  return binding.writable && binding.id.space == BufferId::Space::Scratch && binding.bytes->poison() != 0;
}

std::span<const std::byte> read_page(const SparseBuffer& buffer, uint64_t page, std::array<std::byte, kPage>& spare) {
  const std::span bytes(spare.data(), std::min(kPage, buffer.size() - page * kPage));
  buffer.read(page * kPage, bytes);
  return bytes;
}

SparseBuffer with_other_poison(const SparseBuffer& buffer) {
  SparseBuffer copy(buffer.size(), uint64_t{kOtherGarbage} << 32 | kOtherGarbage);
  std::array<std::byte, kPage> spare;
  for (const uint64_t page : buffer.touched_pages()) copy.write(page * kPage, read_page(buffer, page, spare));
  return copy;
}

std::optional<uint64_t> first_difference(const SparseBuffer& a, const SparseBuffer& b) {
  if (a == b) return std::nullopt;
  std::array<std::array<std::byte, kPage>, 2> spare;
  for (const SparseBuffer* either : {&a, &b}) {
    for (const uint64_t page : either->touched_pages()) {
      const auto left = read_page(a, page, spare[0]);
      const auto right = read_page(b, page, spare[1]);
      const auto place = std::mismatch(left.begin(), left.end(), right.begin()).first;
      if (place != left.end()) return page * kPage + (place - left.begin());
    }
  }
  return std::nullopt;
}

uint32_t dword_around(const SparseBuffer& buffer, uint64_t offset) {
  uint32_t value = 0;
  const uint64_t first = offset / 4 * 4;
  buffer.read(first, std::as_writable_bytes(std::span(&value, 1)).first(std::min<uint64_t>(4, buffer.size() - first)));
  return value;
}

}  // namespace

DependenceCheck::DependenceCheck(std::span<const Binding> bindings, Rerun rerun)
    : bindings_(bindings), rerun_(std::move(rerun)) {
  initial_.reserve(bindings.size());
  for (const Binding& binding : bindings) initial_.push_back(binding.writable ? *binding.bytes : SparseBuffer());
}

void DependenceCheck::restore_buffers() const {
  for (size_t i = 0; i < bindings_.size(); ++i) {
    if (bindings_[i].writable) *bindings_[i].bytes = initial_[i];
  }
}

DependenceCheck::Outcome DependenceCheck::run(const Probe& probe) const {
  std::vector<Binding> bindings(bindings_.begin(), bindings_.end());
  std::vector<SparseBuffer> copies(bindings.size());
  for (size_t i = 0; i < bindings.size(); ++i) {
    if (!bindings[i].writable) continue;
    const bool altered = is_undefined_workspace(bindings[i]) && Probe::kFirstBinding + i < probe.altered_cells;
    copies[i] = altered ? with_other_poison(initial_[i]) : initial_[i];
    bindings[i].bytes = &copies[i];
  }
  Outcome outcome{.report = rerun_(bindings, probe)};
  for (size_t i = 0; i < bindings.size() && !outcome.first_change; ++i) {
    if (!is_output(bindings[i])) continue;
    if (const auto offset = first_difference(*bindings_[i].bytes, copies[i])) {
      outcome.first_change = {bindings[i].id, *offset};
    }
  }
  outcome.buffers = std::move(copies);
  return outcome;
}

std::string DependenceCheck::name_of_cell(uint32_t cell) const {
  if (cell >= Probe::kFirstBinding) return "the workspace " + bindings_[cell - Probe::kFirstBinding].name;
  if (cell >= Probe::kFirstLds) {
    const uint32_t first = (cell - Probe::kFirstLds) * Probe::kLdsCellBytes;
    return fmt::format("LDS between bytes {} and {}", first, first + Probe::kLdsCellBytes - 1);
  }
  if (cell == Probe::kPrivateMemory) return "private memory";
  if (cell >= Probe::kFirstScalar) return fmt::format("s{}", cell - Probe::kFirstScalar);
  return fmt::format("v{}", cell);  // AGPRs count on from accum_offset
}

// Bisects for a cell whose garbage matters, then runs once more to catch the store.
Diagnostic DependenceCheck::trace_garbage(Probe::Byte changed) const {
  uint32_t harmless = 0;
  uint32_t harmful = cells();
  while (harmful - harmless > 1) {
    const uint32_t middle = (harmless + harmful) / 2;
    const auto change = run({.altered_cells = middle}).first_change;
    (change ? harmful : harmless) = middle;
    if (change) changed = *change;
  }
  Diagnostic result;
  for (const uint32_t altered : {harmful, 0U}) {  // the garbage may decide whether the store happens at all
    RunReport report = run({.altered_cells = altered, .watched = changed}).report;
    for (Diagnostic& found : report.diagnostics) {
      if (found.kind == FaultKind::Uninitialised) result = std::move(found);
    }
    if (result.address) break;
    if (!report.coverage.empty()) result.kernel = report.coverage.begin()->first;  // in case no store is caught
  }
  result.verdict = Verdict::Fail;
  result.kind = FaultKind::Uninitialised;
  result.message = fmt::format("the value stored depends on {}, which nothing had written", name_of_cell(harmless));
  result.buffer = changed.buffer;
  result.byte_offset = static_cast<int64_t>(changed.offset);
  return result;
}

void DependenceCheck::judge_early_reads(std::vector<Diagnostic>& diagnostics) const {
  if (std::none_of(diagnostics.begin(), diagnostics.end(), is_early_lds_read)) return;
  const auto change = run({.spoils_early_reads = true}).first_change;
  if (!change) return;
  for (Diagnostic& found : diagnostics) {
    if (!is_early_lds_read(found)) continue;
    found.verdict = Verdict::Fail;
    found.message += "; data read that early reach an output";
    found.buffer = change->buffer;
    found.byte_offset = static_cast<int64_t>(change->offset);
  }
}

// Sums of floats and races in LDS change outputs too. Beside them, only the bytes that were raced for are evidence.
void DependenceCheck::judge_memory_races(std::vector<Diagnostic>& diagnostics, bool has_float_sums) const {
  if (std::ranges::none_of(diagnostics, is_memory_race)) return;
  const Outcome reversed = run({.reverses_order = true});
  if (!reversed.first_change) return;
  const bool has_other_suspects =
      has_float_sums || std::ranges::any_of(diagnostics, [](const Diagnostic& found) {
        return nature_of(found.kind) == Nature::Timing && found.kind != FaultKind::WaitState && !is_memory_race(found);
      });
  for (Diagnostic& found : diagnostics) {
    if (!is_memory_race(found)) continue;
    const size_t raced = std::ranges::find(bindings_, *found.buffer, &Binding::id) - bindings_.begin();
    const bool has_changed = raced < bindings_.size() && is_output(bindings_[raced]) &&
                             dword_around(*bindings_[raced].bytes, found.byte_offset) !=
                                 dword_around(reversed.buffers[raced], found.byte_offset);
    if (has_other_suspects && !has_changed) continue;
    found.verdict = Verdict::Fail;
    found.message += "; an output changes when waves and workgroups run in the reverse order";
  }
}

void DependenceCheck::judge(std::vector<Diagnostic>& diagnostics, const RunFacts& facts) const {
  judge_memory_races(diagnostics, facts.has_float_sums);
  judge_early_reads(diagnostics);
  if (facts.uses_no_garbage && std::ranges::none_of(bindings_, is_undefined_workspace)) return;
  const auto change = run({.altered_cells = cells()}).first_change;
  // Host code may change the outputs from run to run with no help from garbage.
  if (change && !run({}).first_change) diagnostics.push_back(trace_garbage(*change));
}

}  // namespace attest::executor
