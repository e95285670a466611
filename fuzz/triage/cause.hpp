// A fault as a team knows it: how it shows, in which kernels, and what sets it off.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "attest/fuzz/triage/condition.hpp"
#include "attest/fuzz/triage/finding.hpp"
#include "attest/reference/cases/case.hpp"

namespace attest {

struct Example {
  std::string kernel;
  std::string summary;  // of the finding that it showed there
  Case spec;
};

struct Cause {
  std::string id;
  std::string note;
  bool fixed = false;               // it explains nothing any more, so that its return is new
  Verdict verdict = Verdict::Fail;  // the worst that it explains
  std::set<std::string> symptoms;   // as symptom_of() spells them; a kind alone stands for all of its places
  std::string kernels;              // a pattern
  std::vector<Condition> triggers;  // any one of them
  // Without a trigger, and for timing findings, a cause is known only in these builds or at these instructions.
  std::set<std::string> hashes;
  std::set<std::string> marks;
  std::optional<Example> example;

  bool has_symptom(const Finding& finding) const;
  // The run with zeros in the unused bytes has already removed what sets off a leak.
  bool is_leak() const;
  bool can_explain() const;
  const Condition* trigger_in(const Problem& problem, const std::string& arch) const;  // null if none holds
};

// Such as "scale <=0; or empty_rows". Empty if there is no trigger.
std::string describe_triggers(const Cause& cause);

// An id becomes a file's name.
std::string read_id(const JsonField& field);

// Hashes and marks are for the machine, so each set is one string.
std::set<std::string> read_words(const JsonField& field);
std::string words_to_text(const std::set<std::string>& words);

Cause read_cause(const JsonField& field);
Json cause_to_json(const Cause& cause);

}  // namespace attest
