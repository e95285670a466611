// The recipe file, format "attest-recipes" (docs/bundles.md): many cases, each in a few lines.
#pragma once

#include <vector>

#include "attest/reference/cases/case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

bool is_recipe_document(const JsonField& document);

// The entries of `bundles`, once the version is checked. Each has a `name`.
std::vector<JsonField> recipe_entries(const JsonField& document);

// What the entry leaves out comes from the document's `defaults`.
Case case_from_recipe(const JsonField& document, const JsonField& entry);

}  // namespace attest
