// A condition on a case: the one vocabulary of triggers, approvals and the gate's reports (docs/conditions.md).
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "attest/fuzz/triage/facets.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

inline constexpr std::string_view kArchKey = "arch";
inline constexpr std::string_view kOptionPrefix = "option.";

// Holds if the facet has one of the values.
class Term {
 public:
  // The key is a facet's, perhaps with "%N" for its remainder. A value is a word, a number or a range, such as
  // "241..255" or ">=4GiB". Throws InputError if there is no such facet.
  Term(std::string key, std::vector<std::string> values);

  const std::string& key() const { return key_; }
  std::string_view facet_key() const { return std::string_view(key_).substr(0, key_.find('%')); }
  const std::vector<std::string>& values() const { return values_; }
  const std::string& complaint() const { return complaint_; }  // about a value that the facet can never have

  bool allows(double value) const;
  // How many of the problem's sequences or tensors meet it.
  int64_t matches(const Problem& problem, const std::string& arch) const;

  bool operator==(const Term& other) const { return key_ == other.key_ && values_ == other.values_; }

 private:
  struct Range {
    double low;
    double high;
  };

  void add_value(const std::string& value);

  std::string key_;
  std::vector<std::string> values_;
  const Facet* facet_ = nullptr;  // null for the architecture and options, whose values are plain text
  double modulus_ = 0;
  std::vector<Range> ranges_;
  std::string complaint_;
};

// Holds if all of its terms do.
using Condition = std::vector<Term>;

bool holds(const Condition& condition, const Problem& problem, const std::string& arch);

// The value of "option.NAME".
std::string option_text(const Options& options, std::string_view key);

// Such as "scale <=0, any.head_offset >=4GiB".
std::string describe(const Condition& condition);

Condition read_condition(const JsonField& field);
Json condition_to_json(const Condition& condition);

}  // namespace attest
