// The properties of a case by which triggers, approvals and the gate's reports speak of it (docs/conditions.md).
#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "attest/reference/problem.hpp"

namespace attest {

// The value of a number that is not given, such as an open bound.
inline constexpr double kAbsent = -HUGE_VAL;

struct Facet {
  enum class Style { Word, Number, Flag };

  std::string key;
  std::string label;  // stands before a value in a phrase; of a flag, it is the phrase
  Style style = Style::Number;
  std::vector<std::string> words;  // a value is a position among them; a number has one, for kAbsent
  // Several if the facet is one of each sequence or tensor.
  std::function<std::vector<double>(const Problem&)> values;

  std::string text(double value) const;
};

// Those with one value, by which the gate describes requests. Where two separate requests equally well, the earlier
// one is named.
std::span<const Facet> request_facets();

// Also the facets of sequences and inputs, and "PORTS.PROPERTY". Null if there is no such facet.
const Facet* find_facet(const std::string& key);

// For the hint after a misspelt key.
std::vector<std::string> facet_keys();

}  // namespace attest
