// The side files of a hipDNN graph: its metadata and its support claims.
#pragma once

#include <map>
#include <string>

#include "attest/bundles/hipdnn/integers.hpp"
#include "attest/bundles/sources/loaded_case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::hipdnn {

// Takes the seed, `expected_rejection`, the recipes in `inputs` and, where these are silent, the values in `config`.
BlockRows apply_meta(const JsonField& meta, LoadedCase& loaded);

SupportClaims read_claims(const JsonField& support);

// A sweep's support file has another form. The claims are by the id of the case.
std::map<std::string, SupportClaims> read_sweep_claims(const JsonField& support);

}  // namespace attest::hipdnn
