// What `attest trace` follows: an element, a bad address, or the wave of a finding.
#pragma once

#include <optional>
#include <string>

#include "attest/fuzz/runner/judged_run.hpp"
#include "attest/kernels/tracing/trace.hpp"

namespace attest::cli {

struct TraceSubject {
  std::string name;     // such as "o[0,1,17,3]"
  std::string summary;  // what is wrong with it, or else what it holds
  std::optional<WatchedBytes> bytes;
  std::optional<DataType> type;          // of those bytes
  std::optional<Diagnostic> diagnostic;  // that it came from
};

// Such as "o:0,1,17,3". Throws InputError.
std::pair<Port, Index4> parse_element(const std::string& text);

// Throws InputError if the case has no such element, or did not run it.
TraceSubject element_subject(const JudgedRun& run, Port port, const Index4& index);

// A bad write comes first, since it often explains the wrong values. Then the worst element, then any other diagnostic.
std::optional<TraceSubject> gravest_subject(const JudgedRun& run);

}  // namespace attest::cli
