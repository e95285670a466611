// JUnit XML, as CI systems read it.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace attest::reports {

struct JunitCase {
  enum class Result { Passed, Failure, Error, Skipped };

  std::string class_name;
  std::string name;
  Result result = Result::Passed;
  std::string message;  // one line
  std::string text;
};

std::string junit_xml(std::string_view suite, std::span<const JunitCase> cases);

}  // namespace attest::reports
