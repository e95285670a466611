#include "attest/fuzz/runner/device_findings.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace attest {
namespace {

// Empty unless the access is to the tensor of a port.
std::string describe_element(const Diagnostic& diagnostic, const Problem& problem) {
  if (!diagnostic.buffer || diagnostic.buffer->space != BufferId::Space::Tensor) return "";
  for (const Port port : all_ports()) {
    if (problem.graph().uid_at(port) != diagnostic.buffer->index) continue;
    const Layout& layout = problem.layout(port);
    const int64_t offset = diagnostic.byte_offset / size_of(layout.type);
    if (diagnostic.byte_offset < 0) return fmt::format("{} bytes before {}", -diagnostic.byte_offset, name_of(port));
    if (offset >= layout.span) {
      return fmt::format("{} bytes past the end of {}", diagnostic.byte_offset - layout.bytes(), name_of(port));
    }
    const auto index = layout.element_at(offset);
    if (!index) return fmt::format("a gap of {}, at element offset {}", name_of(port), offset);
    const bool is_pad = (*index)[2] >= layout.live_rows((*index)[0]);
    return fmt::format("{}[{}]{}", name_of(port), fmt::join(*index, ","), is_pad ? ", in a pad row" : "");
  }
  return "";
}

std::string name_of(const BufferId& buffer, const Problem& problem) {
  if (buffer.space == BufferId::Space::Scratch) return "workspace";
  for (const Port port : all_ports()) {
    if (problem.graph().uid_at(port) == buffer.index) return std::string(name_of(port));
  }
  return "ragged offsets";
}

}  // namespace

Finding finding_from(const Diagnostic& diagnostic, const Problem& problem) {
  Finding finding{diagnostic.verdict, diagnostic.kind, diagnostic.kernel, "", diagnostic.message};
  if (diagnostic.address) {
    finding.site = fmt::format("{:#x}", *diagnostic.address);
    finding.detail = fmt::format("instruction {}: {}\nworkgroup ({}), wave {}\n", finding.site, diagnostic.instruction,
                                 fmt::join(diagnostic.workgroup, ","), diagnostic.wave);
  }
  // Accesses are unrolled, so which instruction first leaves a buffer depends on the lengths.
  if (diagnostic.buffer && (diagnostic.kind == FaultKind::OutOfBounds || diagnostic.kind == FaultKind::StrayWrite)) {
    finding.site = name_of(*diagnostic.buffer, problem);
  }
  if (const std::string element = describe_element(diagnostic, problem); !element.empty()) {
    finding.detail += fmt::format("accessing {}\n", element);
  }
  return finding;
}

std::vector<Finding> findings_from(const RunReport& report, Verdict verdict, const Problem& problem) {
  std::vector<Finding> findings;
  for (const Diagnostic& diagnostic : report.diagnostics) {
    const auto is_alike = [&](const Finding& seen) {
      return seen.kind == diagnostic.kind && seen.kernel == diagnostic.kernel;
    };
    if (diagnostic.verdict == verdict && std::none_of(findings.begin(), findings.end(), is_alike)) {
      findings.push_back(finding_from(diagnostic, problem));
    }
  }
  return findings;
}

}  // namespace attest
