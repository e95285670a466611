// The three ways in which attest refuses to go on. Each maps to one exit status.
#pragma once

#include <stdexcept>
#include <string>

namespace attest {

// Bad usage or an unreadable file (exit 2). The message names the file, the field and the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A well-formed graph that breaks the contract (verdict `invalid`, exit 2).
class InvalidGraph : public std::runtime_error {
 public:
  // `rule` is the number in docs/semantics.md.
  InvalidGraph(int rule, const std::string& field, const std::string& cause)
      : std::runtime_error("rule " + std::to_string(rule) + ": " + field + ": " + cause), rule_(rule) {}
  int rule() const { return rule_; }

 private:
  int rule_;
};

// attest's own limit (verdict `unjudged`, exit 3). Never blamed on a kernel.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace attest
