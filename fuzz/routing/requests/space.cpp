#include "attest/fuzz/routing/requests/space.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::routing {
namespace {

constexpr std::string_view kFormat = "attest-route-space";
constexpr int kVersion = 1;

// What a request has where its block is silent.
Blueprint plain_request() {
  return {.batches = 2, .q_heads = 2, .k_heads = 2, .v_heads = 2, .max_queries = 64, .max_keys = 64};
}

}  // namespace

RequestSpace::RequestSpace(const JsonField& document) : text_(compact_json(document.raw())) {
  document.format_version(kFormat, kVersion);
  document.allow_only({"format", "version", "blocks", "cases"});
  if (const auto blocks = document.find("blocks")) {
    for (const JsonField& field : blocks->items()) {
      Block block{read_axes(field)};
      for (const Axis& axis : block.axes) block.size = std::min(block.size * axis.size(), kMaxRequests + 1);
      block_requests_ += block.size;
      if (block_requests_ > kMaxRequests) field.fail(fmt::format("the space has over {} requests", kMaxRequests));
      blocks_.push_back(std::move(block));
    }
  }
  if (const auto cases = document.find("cases")) {
    for (const JsonField& field : cases->items()) {
      field.allow_only({"name", "case"});
      cases_.push_back({field.at("name").string(), read_case(field.at("case"))});
    }
  }
  if (size() == 0) document.fail("the space has no requests");
}

RequestSpace RequestSpace::of_cases(const std::vector<NamedCase>& cases, const std::string& source) {
  Json document = {{"format", kFormat}, {"version", kVersion}, {"cases", Json::array()}};
  for (const auto& [name, spec] : cases) document["cases"].push_back({{"name", name}, {"case", case_to_json(spec)}});
  // Through text, so that a space too large to be read back from a record is refused now.
  return RequestSpace(JsonField::parse(compact_json(document), source));
}

void RequestSpace::visit_values(size_t request, const std::function<void(const AxisValue&)>& visit) const {
  auto block = blocks_.begin();
  for (; request >= block->size; ++block) request -= block->size;
  for (const Axis& axis : block->axes) {
    visit(axis[request % axis.size()]);
    request /= axis.size();
  }
}

std::string RequestSpace::label(size_t request) const {
  if (request >= block_requests_) return cases_[request - block_requests_].name;
  std::string text;
  visit_values(request, [&](const AxisValue& value) { text.append(text.empty() ? "" : " ").append(value.label); });
  return text;
}

std::optional<Blueprint> RequestSpace::blueprint(size_t request) const {
  if (request >= block_requests_) return std::nullopt;
  Blueprint made = plain_request();
  visit_values(request, [&](const AxisValue& value) { value.apply(made); });
  return made;
}

Case RequestSpace::spec(size_t request) const {
  const auto made = blueprint(request);
  return made ? build_case(*made) : cases_[request - block_requests_].spec;
}

std::optional<Problem> RequestSpace::problem(size_t request) const { return resolve_if_valid(spec(request)); }

}  // namespace attest::routing
