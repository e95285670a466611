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

Task read_task(const JsonField& message) {
  Task task{.index = message.at("index").integer()};
  if (const auto parent = message.find("parent")) task.parent = parent->raw().get<Genes>();
  if (const auto finding = message.find("shrink")) task.shrink = read_finding(*finding);
  return task;
}

Json result_to_json(const TaskResult& result) {
  const Outcome& outcome = result.outcome;
  Json json = {{"verdict", name_of(outcome.verdict)},
               {"cause", outcome.cause},
               {"reason", outcome.reason},
               {"kernels", outcome.kernels},
               {"features", feature_names(outcome.features)},
               {"worst_ratio", json_number(outcome.worst_ratio)},
               {"seconds", seconds_to_json(outcome.seconds)},
               {"traits", result.traits},
               {"genes", result.genes},
               {"long", result.is_long},
               {"shape", result.shape},
               {"findings", Json::array()},
               {"coverage", Json::object()}};
  for (const Finding& finding : outcome.findings) json["findings"].push_back(finding_to_json(finding));
  for (const auto& [kernel, blocks] : outcome.coverage) json["coverage"][kernel] = coverage_to_text(blocks);
  if (result.spec) json["case"] = case_to_json(*result.spec);
  return json;
}

}  // namespace

std::string settings_message(const CampaignSettings& settings) { return compact_json(settings_to_json(settings)); }

std::string task_message(const Task& task) {
  Json json = {{"index", task.index}};
  if (task.parent) json["parent"] = *task.parent;
  if (task.shrink) json["shrink"] = finding_to_json(*task.shrink);
  return compact_json(json);
}

TaskResult read_result_message(const Task& task, const std::string& line) {
  const JsonField message = JsonField::parse(line, kSource);
  if (const auto error = message.find("error")) throw InputError(error->string());
  TaskResult result{.task = task,
                    .traits = read_traits(message.at("traits")),
                    .genes = message.at("genes").raw().get<Genes>(),
                    .is_long = message.at("long").boolean(),
                    .shape = message.at("shape").string()};
  if (const auto spec = message.find("case")) result.spec = read_case(*spec);
  Outcome& outcome = result.outcome;
  outcome.verdict = read_verdict(message.at("verdict"));
  outcome.cause = message.at("cause").string();
  outcome.reason = message.at("reason").string();
  outcome.kernels = message.at("kernels").strings();
  outcome.features = read_features(message.at("features"));
  outcome.worst_ratio = message.at("worst_ratio").number();
  outcome.seconds = read_seconds(message.at("seconds"));
  for (const JsonField& finding : message.at("findings").items()) outcome.findings.push_back(read_finding(finding));
  for (const auto& [kernel, blocks] : message.at("coverage").members())
    outcome.coverage[kernel] = read_coverage(blocks);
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
    Worker worker(read_settings(JsonField::parse(line, kSource)));
    while (std::getline(std::cin, line))
      reply(result_to_json(worker.perform(read_task(JsonField::parse(line, kSource)))));
  } catch (const InputError& error) {
    reply({{"error", error.what()}});
  }
}

}  // namespace attest
