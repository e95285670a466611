#include <nlohmann/json.hpp>

#include "attest/reference/support/json.hpp"
#include "route_report.hpp"

namespace attest::reports {
namespace {

Json side_json(const routing::SideResult& side) {
  constexpr auto kStandings = std::to_array<std::string_view>({"not-served", "right", "wrong", "not-run"});
  Json json = {{"standing", kStandings.at(static_cast<size_t>(side.standing))},
               {"summary", side.summary},
               {"detail", side.detail}};
  if (!side.source.empty()) json["source"] = side.source;
  return json;
}

Json group_json(const routing::Group& group, const SavedWitness& saved) {
  Json json = {{"verdict", name_of(group.ruling)}, {"change", name_of(group.change)}, {"topic", group.topic},
               {"condition", group.phrase},        {"when", Json::object()},          {"requests", group.requests},
               {"blocks", group.blocks},           {"routes", Json::array()},         {"example", group.example}};
  for (const Term& term : group.condition) json["when"][term.key()] = term.values();
  for (const auto& [base, head, requests] : group.routes) {
    json["routes"].push_back({{"base", base}, {"head", head}, {"requests", requests}});
  }
  if (const auto& evidence = group.evidence) {
    json["kernel"] = group.topic;
    json["campaign_cases"] = evidence->cases;
    json["evidence"] = {{"cases", evidence->cases},
                        {"needed", evidence->needed},
                        {"differing_cases", evidence->differing_cases},
                        {"changed_blocks", evidence->changed_blocks},
                        {"executed_blocks", evidence->executed_blocks},
                        {"needed_blocks", evidence->needed_blocks},
                        {"shortfall", evidence->shortfall}};
  }
  if (group.approved) json["approved"] = *group.approved;
  if (const auto& witness = group.witness) {
    json["witness"] = {{"arch", group.arch},
                       {"sampled", witness->sampled},
                       {"base", side_json(witness->base)},
                       {"head", side_json(witness->head)}};
    if (!saved.path.empty()) json["witness"]["case"] = saved.path;
    if (!saved.replay.empty()) json["witness"]["replay"] = saved.replay;
    if (!saved.script.empty()) json["witness"]["script"] = saved.script;
  }
  return json;
}

Json inconsistency_json(const routing::InconsistentGroup& group) {
  return {{"kind", group.kind == routing::Inconsistency::RefusedTwin ? "refused-twin" : "shared-launch"},
          {"new", group.is_new},
          {"condition", group.phrase},
          {"requests", group.requests},
          {"example", group.request},
          {"other", group.other}};
}

}  // namespace

std::string route_json(const RouteReport& report) {
  const routing::Diff& diff = report.diff;
  Json json = {{"format", "attest-route-diff"},
               {"version", 1},
               {"base", report.base},
               {"head", report.head},
               {"archs", diff.archs},
               {"device", report.device},
               {"mfma", mfma_name(report.exact_mfma)},
               {"blocked", diff.blocked()},
               {"requests", diff.requests},
               {"invalid", diff.invalid},
               {"served", diff.served},
               {"runs", diff.runs},
               {"incomplete", diff.is_incomplete()},
               {"unmet", diff.undone},
               {"notes", diff.notes}};
  for (const auto& [name, count] : diff.counts()) json["counts"][std::string(name)] = count;
  for (const char* list : {"groups", "equivalence", "stale_approvals"}) json[list] = Json::array();
  for (size_t index = 0; index < diff.groups.size(); ++index) {
    json["groups"].push_back(group_json(diff.groups[index], report.witnesses[index]));
  }
  for (const auto& group : diff.inconsistencies) json["equivalence"].push_back(inconsistency_json(group));
  for (const auto& stale : diff.stale_approvals) {
    json["stale_approvals"].push_back({{"place", stale.place}, {"reason", stale.reason}});
  }
  return pretty_json(json);
}

}  // namespace attest::reports
