// What `attest trace` prints.
#pragma once

#include "attest/reference/support/json.hpp"
#include "trace_subject.hpp"

namespace attest::cli {

struct TraceResult {
  std::optional<TraceSubject> subject;
  TraceRequest request;
  Trace trace;
  std::optional<int> lane;  // whose vector registers the text shows; none: all
};

std::string describe(const TraceResult& result);
Json trace_to_json(const TraceResult& result);

}  // namespace attest::cli
