// A routing diff for people and for machines. Every form is written from one RouteReport.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "attest/fuzz/routing/gate/diff.hpp"

namespace attest::reports {

struct SavedWitness {
  std::string path;    // empty if none was saved
  std::string replay;  // a command
  std::string script;  // the path of its reproducer, for host code
};

struct RouteReport {
  std::string base;  // as on the command line
  std::string head;
  std::string device;
  routing::Diff diff;
  std::vector<SavedWitness> witnesses;  // per group
  bool exact_mfma = false;
};

// The words that the forms share. None of them is escaped.
using Facts = std::vector<std::pair<std::string, std::string>>;
std::string headline(const RouteReport& report);  // holds no text from outside
std::string title_of(const routing::Group& group);
std::string size_of(const routing::Group& group);
Facts facts_of(const RouteReport& report, size_t group);
std::string title_of(const routing::InconsistentGroup& group);  // holds no text from outside

std::string route_text(const RouteReport& report);
std::string route_markdown(const RouteReport& report);  // short enough for a comment on a pull request
std::string route_html(const RouteReport& report);
std::string route_json(const RouteReport& report);
std::string route_junit(const RouteReport& report);

}  // namespace attest::reports
