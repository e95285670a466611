// The side files of a hipDNN graph: its metadata and its support claims.
#pragma once

#include <optional>
#include <string>

#include "attest/bundles/hipdnn/integers.hpp"
#include "attest/bundles/sources/loaded_case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::hipdnn {

// Takes the seed, `expected_rejection`, the recipes in `inputs` and, where these are silent, the values in `config`.
BlockRows apply_meta(const JsonField& meta, LoadedCase& loaded);

// `case_id` is that of a sweep's case, whose support file has another form.
SupportClaims read_claims(const JsonField& support, const std::optional<std::string>& case_id);

}  // namespace attest::hipdnn
