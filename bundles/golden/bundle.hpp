// A golden bundle in memory: a case, its input bytes and the right answer.
#pragma once

#include <string>

#include "attest/bundles/sources/loaded_case.hpp"

namespace attest {

// Raise it when a rule of docs/semantics.md changes what a valid graph computes.
inline constexpr int kContractVersion = 1;
// Raise it when the oracle's error terms change. Stored terms of another version are computed afresh.
inline constexpr int kTermsVersion = 2;

struct Provenance {
  std::string tool;          // "attest 0.1.0"
  std::string created;       // in UTC
  std::string source;        // the label of the case
  bool from_recipes = true;  // else the input bytes came from files
};

struct Bundle {
  Problem problem;
  TensorData data;  // the outputs are blank
  Expected expected;
  Provenance provenance;
  int contract_version = kContractVersion;
  int terms_version = kTermsVersion;
};

// This build's Provenance::tool.
std::string tool_name();

// The number of elements that the outputs must write.
double output_elements(const Problem& problem);

// The inputs that the recipes give, with a backward problem's O and Stats.
TensorData inputs_from_recipes(const Problem& problem, int threads);

// Runs today's oracle on the case's stored inputs or, if it has none, on those of its recipes.
Bundle make_bundle(LoadedCase loaded, int threads);

// The same, unless the case came with expected values.
Bundle as_bundle(LoadedCase loaded, int threads);

// The expected values rounded to each output's type, in its layout. All other bytes are poison.
TensorData rounded_outputs(const Bundle& bundle);

}  // namespace attest
