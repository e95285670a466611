// The keys of hipDNN's metadata that say where tensors lie and which rows count: aliases, start_offsets and live_rows.
#pragma once

#include "attest/reference/cases/case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::hipdnn {

void apply_memory_keys(const JsonField& meta, Case& spec);

}  // namespace attest::hipdnn
