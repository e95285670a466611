#include "attest/fuzz/routing/gate/approvals.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "attest/reference/support/names.hpp"

namespace attest::routing {
namespace {

template <class Enum, size_t N>
std::optional<Enum> read_name(const std::optional<JsonField>& field, const std::array<std::string_view, N>& names) {
  if (!field) return std::nullopt;
  const auto named = enum_named<Enum>(names, field->string());
  if (!named) field->fail(fmt::format("\"{}\" is not one of {}", field->string(), fmt::join(names, ", ")));
  return named;
}

Approval read_approval(const JsonField& field) {
  field.allow_only({"change", "verdict", "kernel", "when", "reason"});
  Approval approval{.change = read_name<Change>(field.find("change"), kChangeNames),
                    .ruling = read_name<Ruling>(field.find("verdict"), kRulingNames),
                    .reason = field.at("reason").string(),
                    .place = field.where()};
  if (const auto kernel = field.find("kernel")) approval.kernel = kernel->string();
  if (const auto when = field.find("when")) approval.when = read_condition(*when);
  if (approval.reason.find_first_not_of(" \t\n") == std::string::npos) field.at("reason").fail("it is empty");
  if (!approval.change && !approval.ruling && !approval.kernel && approval.when.empty()) {
    field.fail("it would approve everything; give a change, a verdict, a kernel or a condition");
  }
  return approval;
}

}  // namespace

std::vector<Approval> read_approvals(const JsonField& document) {
  document.format_version("attest-approvals", 1);
  document.allow_only({"format", "version", "approvals"});
  std::vector<Approval> approvals;
  for (const JsonField& field : document.at("approvals").items()) approvals.push_back(read_approval(field));
  return approvals;
}

}  // namespace attest::routing
