#include "trace_subject.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "attest/fuzz/runner/device_findings.hpp"
#include "attest/fuzz/runner/stores.hpp"
#include "attest/oracles/tolerance.hpp"
#include "attest/reference/support/error.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

std::string element_name(Port port, const Index4& index) {
  return fmt::format("{}[{}]", name_of(port), fmt::join(index, ","));
}

bool has_row(const std::vector<RowRange>& rows, const Index4& index) {
  return std::ranges::any_of(rows, [&](const RowRange& range) {
    return range.batch == index[0] && range.head == index[1] && range.begin <= index[2] && index[2] < range.end;
  });
}

// Empty for an element that is not judged.
std::string describe_expectation(const JudgedRun& run, Port port, const Index4& index, double actual) {
  const auto expected = run.expected.outputs.find(port);
  if (expected == run.expected.outputs.end() || !has_row(expected->second.rows, index)) return "";
  Tolerance tolerance(run.problem, port, run.expected, run.numerics, run.after);
  tolerance.select(RowFinder(expected->second).position_of(index[0], index[1], index[2]), index[0], index[1], index[2]);
  if (std::isnan(tolerance.wanted(index[3]))) return "";
  return fmt::format("; expected {:.7g} within {:.3g}, so it is {}", tolerance.wanted(index[3]),
                     tolerance.bound(index[3], actual), tolerance.ratio(index[3], actual) <= 1 ? "right" : "wrong");
}

bool is_bad_write(const Diagnostic& diagnostic) {
  if (diagnostic.verdict != Verdict::Fail || nature_of(diagnostic.kind) != Nature::Access) return false;
  const std::string_view text = diagnostic.instruction;
  return !text.starts_with("scratch_") && (text.find("_store_") != text.npos || text.find("_atomic_") != text.npos);
}

TraceSubject subject_of(const Diagnostic& diagnostic, const Problem& problem) {
  TraceSubject subject{
      .name = fmt::format("instruction {:#x}", *diagnostic.address),
      .summary = fmt::format("{} {}: {}", name_of(diagnostic.verdict), name_of(diagnostic.kind), diagnostic.message),
      .diagnostic = diagnostic};
  if (!is_bad_write(diagnostic)) return subject;
  subject.bytes = {diagnostic.buffer, diagnostic.byte_offset};
  subject.name = diagnostic.buffer ? describe_byte(*diagnostic.buffer, diagnostic.byte_offset, problem)
                                   : "an address far from every buffer";
  if (subject.name.empty()) subject.name = fmt::format("byte {} of a workspace or table", diagnostic.byte_offset);
  return subject;
}

TraceSubject subject_of(const Mismatch& mismatch, const Problem& problem) {
  const Layout& layout = problem.layout(mismatch.port);
  const WatchedBytes bytes = bytes_of(layout, mismatch.element_offset);
  return {mismatch.index ? element_name(mismatch.port, *mismatch.index)
                         : describe_byte(*bytes.buffer, bytes.offset, problem),
          fmt::format("fail {}: {}", name_of(mismatch.kind), mismatch.summary), bytes, layout.type};
}

}  // namespace

std::pair<Port, Index4> parse_element(const std::string& text) {
  const size_t colon = text.find(':');
  const std::span<const Port> ports = all_ports();
  const auto port = std::ranges::find(ports, text.substr(0, colon), [](Port each) { return name_of(each); });
  const auto index = colon != text.npos ? parse_integers(text.substr(colon + 1)) : std::nullopt;
  if (port == ports.end() || !index || index->size() != 4) {
    throw InputError(fmt::format("--element: \"{}\" is not TENSOR:BATCH,HEAD,ROW,COLUMN, such as o:0,1,17,3", text));
  }
  return {*port, {(*index)[0], (*index)[1], (*index)[2], (*index)[3]}};
}

TraceSubject element_subject(const JudgedRun& run, Port port, const Index4& index) {
  const Problem& problem = run.problem;
  if (!problem.has(port)) throw InputError(fmt::format("--element: the graph has no {}", name_of(port)));
  const Layout& layout = problem.layout(port);
  const std::string name = element_name(port, index);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] >= 0 && index[axis] < layout.shape[axis]) continue;
    throw InputError(fmt::format("--element: {} lies outside the shape [{}]", name, fmt::join(layout.shape, ",")));
  }
  if (index[2] >= layout.stored_rows(index[0])) {
    throw InputError(
        fmt::format("--element: {} has no address: its batch has {} rows", name, layout.stored_rows(index[0])));
  }
  const bool is_output = role_of(port, problem.graph().direction) == Role::Output;
  if (!run.rows.empty() && !(is_output && has_row(judged_rows(problem, port, run.rows), index))) {
    throw InputError(fmt::format("--element: {} is not in the sample of this large case; --whole runs all", name));
  }
  const double actual = read_element(problem, run.after, port, index);
  return {name, fmt::format("{} is {:.7g}{}", name, actual, describe_expectation(run, port, index, actual)),
          bytes_of(layout, layout.offset(index)), layout.type};
}

std::optional<TraceSubject> gravest_subject(const JudgedRun& run) {
  const auto write = std::ranges::find_if(run.diagnostics, is_bad_write);
  if (write != run.diagnostics.end()) return subject_of(*write, run.problem);
  const auto worst = std::ranges::max_element(run.mismatches, {}, [](const Mismatch& each) {
    return std::pair(each.kind == FaultKind::StrayWrite, each.ratio);
  });
  if (worst != run.mismatches.end()) return subject_of(*worst, run.problem);
  for (const Verdict verdict : {Verdict::Fail, Verdict::Hazard}) {
    for (const Diagnostic& diagnostic : run.diagnostics) {
      if (diagnostic.verdict == verdict && diagnostic.address) return subject_of(diagnostic, run.problem);
    }
  }
  return std::nullopt;
}

}  // namespace attest::cli
