// The case file: format "attest-case" (docs/formats.md).
#pragma once

#include <filesystem>

#include "attest/reference/cases/case.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

bool is_case_document(const JsonField& document);
Case read_case(const JsonField& document);
Json case_to_json(const Case& spec);
void save_case(const std::filesystem::path& path, const Case& spec);

// The tensor that `key`, the name of `field` in its object, stands for.
Uid read_uid_key(const std::string& key, const JsonField& field, const Graph& graph);

// A superset of hipDNN's `free`, `fixed` and `values` recipes.
Recipe read_recipe(const JsonField& field);
Json recipe_to_json(const Recipe& recipe);

}  // namespace attest
