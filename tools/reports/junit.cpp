#include "junit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "escape.hpp"

namespace attest::reports {
namespace {

using Result = JunitCase::Result;

std::string case_xml(const JunitCase& each) {
  constexpr auto kElements = std::to_array<std::string_view>({"system-out", "failure", "error", "skipped"});
  const std::string message =
      each.result == Result::Passed ? "" : fmt::format(R"( message="{}")", xml_text(each.message));
  return fmt::format("    <testcase classname=\"{0}\" name=\"{1}\">\n      <{2}{3}>{4}</{2}>\n    </testcase>\n",
                     xml_text(each.class_name), xml_text(each.name), kElements.at(static_cast<size_t>(each.result)),
                     message, xml_text(each.text));
}

}  // namespace

std::string junit_xml(std::string_view suite, std::span<const JunitCase> cases) {
  const auto count = [&](Result result) {
    return std::count_if(cases.begin(), cases.end(), [&](const JunitCase& each) { return each.result == result; });
  };
  std::string xml = fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
      xml_text(suite), cases.size(), count(Result::Failure), count(Result::Error), count(Result::Skipped));
  for (const JunitCase& each : cases) xml += case_xml(each);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace attest::reports
