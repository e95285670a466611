#include "attest/fuzz/runner/device_findings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attest/fuzz/triage/landmarks.hpp"
#include "attest/kernels/source_lines.hpp"

namespace attest {
namespace {

std::string name_of(const BufferId& buffer, const Problem& problem) {
  if (buffer.space == BufferId::Space::Scratch) return "workspace";
  for (const Port port : all_ports()) {
    if (problem.graph().uid_at(port) == buffer.index) return std::string(name_of(port));
  }
  return "ragged offsets";
}

// A race for LDS, or a read past its end, has no buffer to stand for it.
bool blames_instruction(const Diagnostic& diagnostic) {
  if (diagnostic.kind == FaultKind::MissingWait) return true;
  return !diagnostic.buffer && (nature_of(diagnostic.kind) == Nature::Timing || diagnostic.verdict == Verdict::Hazard);
}

Finding finding_from(const Diagnostic& diagnostic, const RunReport& report, const Problem& problem) {
  const auto launched = report.code.find(diagnostic.kernel);
  Finding finding = finding_in(launched != report.code.end() ? launched->second.get() : nullptr, diagnostic);
  if (!diagnostic.buffer) return finding;
  // Accesses are unrolled, so which instruction first leaves a buffer depends on the lengths.
  if (!blames_instruction(diagnostic)) finding.site = name_of(*diagnostic.buffer, problem);
  const std::string byte = describe_byte(*diagnostic.buffer, diagnostic.byte_offset, problem);
  if (!byte.empty()) finding.detail += fmt::format("accessing {}\n", byte);
  return finding;
}

}  // namespace

Finding finding_in(const CodeObject* code, const Diagnostic& diagnostic) {
  Finding finding{diagnostic.verdict, diagnostic.kind, diagnostic.kernel, "", diagnostic.message};
  finding.margin = diagnostic.margin;
  if (!diagnostic.address) return finding;
  const auto source_of = [&](uint64_t address) { return code != nullptr ? source_at(*code, address) : SourceChain(); };
  const SourceChain source = source_of(*diagnostic.address);
  finding.source = place_of(source);
  finding.site = fmt::format("{:#x}", *diagnostic.address);
  finding.detail = fmt::format("instruction {}: {}\n{}", finding.site, diagnostic.instruction, describe(source));
  // Wait states are read off the code, and are lacking for every wave that takes the path.
  if (diagnostic.kind != FaultKind::WaitState) {
    finding.detail += fmt::format("workgroup ({}), wave {}\n", fmt::join(diagnostic.workgroup, ","), diagnostic.wave);
  }
  if (const SourceChain other = diagnostic.other_address ? source_of(*diagnostic.other_address) : SourceChain();
      !other.empty()) {
    finding.detail += fmt::format("the other instruction, {:#x}:\n{}", *diagnostic.other_address, describe(other));
  }
  if (blames_instruction(diagnostic) && code != nullptr) finding.landmark = landmark_at(*code, *diagnostic.address);
  return finding;
}

std::string describe_byte(const BufferId& buffer, int64_t byte_offset, const Problem& problem) {
  if (buffer.space != BufferId::Space::Tensor) return "";
  for (const Port port : all_ports()) {
    if (problem.graph().uid_at(port) != buffer.index) continue;
    const Layout& layout = problem.layout(port);
    const int64_t offset = byte_offset / size_of(layout.type);
    if (byte_offset < 0) return fmt::format("{} bytes before {}", -byte_offset, name_of(port));
    if (offset >= layout.span) {
      return fmt::format("{} bytes past the end of {}", byte_offset - layout.bytes(), name_of(port));
    }
    const auto index = layout.element_at(offset);
    if (!index) return fmt::format("a gap of {}, at element offset {}", name_of(port), offset);
    const bool is_pad = (*index)[2] >= layout.live_rows((*index)[0]);
    return fmt::format("{}[{}]{}", name_of(port), fmt::join(*index, ","), is_pad ? ", in a pad row" : "");
  }
  return "";
}

std::vector<Finding> findings_from(const RunReport& report, const Problem& problem) {
  std::vector<Finding> findings;
  for (const Verdict verdict : {Verdict::Fail, Verdict::Hazard}) {
    for (const Diagnostic& diagnostic : report.diagnostics) {
      if (diagnostic.verdict != verdict) continue;
      Finding finding = finding_from(diagnostic, report, problem);
      const auto is_same = [&](const Finding& seen) { return same_fault(seen, finding); };
      if (std::ranges::none_of(findings, is_same)) findings.push_back(std::move(finding));
    }
  }
  return findings;
}

}  // namespace attest
