// Shrinks a case while it shows one fault, and not another that looks like it.
#pragma once

#include "attest/fuzz/triage/triage.hpp"

namespace attest {

struct Reduced {
  Case spec;
  Finding finding;  // as the small case shows it, with pictures
};

// The small case keeps the kernels and `keep`, and gains no edge and no known trigger. If the finding does not show
// again, both come back as they were.
Reduced reduce(const Problem& problem, const Finding& finding, Runner& runner, const Triage& triage,
               const Condition& keep = {});

}  // namespace attest
