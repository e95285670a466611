#include "attest/fuzz/campaign/worker_messages.hpp"

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

constexpr const char* kSource = "a worker's message";

Sighting read_sighting(const JsonField& field) {
  return {read_traits(field.at("traits")), read_finding(field.at("finding")), read_case(field.at("case"))};
}

Json sighting_to_json(const Sighting& sighting) {
  return {{"traits", traits_to_json(sighting.traits)},
          {"finding", finding_to_json(sighting.finding)},
          {"case", case_to_json(sighting.spec)}};
}

Task read_task(const JsonField& message) {
  Task task{.index = message.at("index").integer()};
  if (const auto parent = message.find("parent")) task.parent = read_genes(*parent);
  if (const auto sighting = message.find("shrink")) task.shrink = read_sighting(*sighting);
  return task;
}

Json outcome_to_json(const Outcome& outcome) {
  Json json = {{"verdict", name_of(outcome.verdict)},
               {"cause", outcome.cause},
               {"reason", outcome.reason},
               {"kernels", Json::array()},
               {"features", feature_names(outcome.features)},
               {"worst_ratio", json_number(outcome.worst_ratio)},
               {"seconds", seconds_to_json(outcome.seconds)},
               {"sampled", outcome.checked.sampled},
               {"vacuous", outcome.checked.vacuous},
               {"coverage", Json::object()}};
  for (const RoutedKernel& kernel : outcome.kernels)
    json["kernels"].push_back({{"name", kernel.name}, {"hash", kernel.hash}});
  for (const auto& [kernel, blocks] : outcome.checked.coverage) json["coverage"][kernel] = coverage_to_text(blocks);
  return json;
}

Outcome read_outcome(const JsonField& field) {
  Outcome outcome{.verdict = read_verdict(field.at("verdict")),
                  .cause = field.at("cause").string(),
                  .reason = field.at("reason").string(),
                  .features = read_features(field.at("features")),
                  .checked = {.vacuous = field.at("vacuous").raw().get<std::vector<Port>>(),
                              .sampled = field.at("sampled").boolean()},
                  .worst_ratio = field.at("worst_ratio").number(),
                  .seconds = read_seconds(field.at("seconds"))};
  for (const JsonField& kernel : field.at("kernels").items()) {
    outcome.kernels.push_back({kernel.at("name").string(), kernel.at("hash").string()});
  }
  for (const auto& [kernel, blocks] : field.at("coverage").members()) {
    outcome.checked.coverage[kernel] = read_coverage(blocks);
  }
  return outcome;
}

Json result_to_json(const TaskResult& result) {
  Json json = {{"outcome", outcome_to_json(result.outcome)},
               {"sightings", Json::array()},
               {"known", Json::array()},
               {"genes", genes_to_json(result.genes)},
               {"sizes", sizes_to_json(result.sizes)},
               {"values", Json::array()},
               {"edges", result.edges},
               {"redrawn", result.redrawn},
               {"long", result.is_long}};
  for (const Sighting& sighting : result.sightings) json["sightings"].push_back(sighting_to_json(sighting));
  for (const auto& [id, finding] : result.known)
    json["known"].push_back({{"id", id}, {"finding", finding_to_json(finding)}});
  for (const auto& [site, values] : result.values)
    json["values"].push_back({site, values.relations, values.difference});
  if (result.spec) json["case"] = case_to_json(*result.spec);
  return json;
}

Worker open_worker(const JsonField& message) {
  std::vector<Cause> known;
  for (const JsonField& cause : message.at("known").items()) known.push_back(read_cause(cause));
  return Worker(read_settings(message), std::move(known));
}

}  // namespace

std::string settings_message(const CampaignSettings& settings, const std::vector<Cause>& known) {
  Json json = settings_to_json(settings);
  json["known"] = Json::array();
  for (const Cause& cause : known) json["known"].push_back(cause_to_json(cause));
  return compact_json(json);
}

std::string task_message(const Task& task) {
  Json json = {{"index", task.index}};
  if (task.parent) json["parent"] = genes_to_json(*task.parent);
  if (task.shrink) json["shrink"] = sighting_to_json(*task.shrink);
  return compact_json(json);
}

TaskResult read_result_message(const Task& task, const std::string& line) {
  const JsonField message = JsonField::parse(line, kSource);
  if (const auto error = message.find("error")) throw InputError(error->string());
  TaskResult result{.task = task,
                    .outcome = read_outcome(message.at("outcome")),
                    .genes = read_genes(message.at("genes")),
                    .sizes = read_sizes(message.at("sizes")),
                    .edges = message.at("edges").strings(),
                    .is_long = message.at("long").boolean()};
  for (const JsonField& sighting : message.at("sightings").items()) result.sightings.push_back(read_sighting(sighting));
  for (const JsonField& known : message.at("known").items()) {
    result.known.emplace_back(known.at("id").string(), read_finding(known.at("finding")));
  }
  for (const auto& [cause, count] : message.at("redrawn").members()) result.redrawn[cause] = count.integer();
  for (const Json& site : message.at("values").raw()) result.values[site.at(0)] = {site.at(1), site.at(2)};
  if (const auto spec = message.find("case")) result.spec = read_case(*spec);
  return result;
}

void serve_tasks() {
  // Whatever a library prints must not end up between the messages.
  FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto reply = [&](const Json& message) {
    std::fputs((compact_json(message) + '\n').c_str(), replies);
    std::fflush(replies);
  };

  std::string line;
  if (!std::getline(std::cin, line)) return;
  try {
    Worker worker = open_worker(JsonField::parse(line, kSource));
    while (std::getline(std::cin, line))
      reply(result_to_json(worker.perform(read_task(JsonField::parse(line, kSource)))));
  } catch (const InputError& error) {
    reply({{"error", error.what()}});
  }
}

}  // namespace attest
