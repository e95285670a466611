#include "attest/fuzz/routing/record/answer.hpp"

#include <algorithm>

#include "attest/fuzz/routing/record/launch_text.hpp"
#include "attest/kernels/engine_failure.hpp"

namespace attest::routing {
namespace {

Change classify_routes(const Answer& base, const Answer& head) {
  const auto same_name = [](const RoutedKernel& a, const RoutedKernel& b) { return a.name == b.name; };
  if (!std::equal(base.kernels.begin(), base.kernels.end(), head.kernels.begin(), head.kernels.end(), same_name)) {
    return Change::Rerouted;
  }
  if (!changed_binaries(base, head).empty()) return Change::BinaryChanged;
  return base.launch == head.launch ? Change::Unchanged : Change::LaunchChanged;
}

}  // namespace

std::string Answer::summary() const {
  if (!routed()) return (kind == Kind::Declined ? "declined: " : "failed: ") + cause;
  std::string names;
  for (const RoutedKernel& kernel : kernels) names += (names.empty() ? "" : " + ") + kernel.name;
  return names;
}

Answer ask(const Engine& engine, const Problem& problem) {
  try {
    Routing routing = engine.route(problem);
    if (auto* decline = std::get_if<Decline>(&routing)) {
      return {.kind = Answer::Kind::Declined, .cause = std::move(decline->cause), .detail = std::move(decline->detail)};
    }
    return {Answer::Kind::Routed, std::move(std::get<Route>(routing).kernels),
            launch_text(engine.plan(problem, nullptr, {}))};
  } catch (const EngineFailure& failure) {
    return {.kind = Answer::Kind::Failed, .cause = std::string(name_of(failure.kind())), .detail = failure.what()};
  }
}

Change classify(const Answer& base, const Answer& head) {
  if (head.kind == Answer::Kind::Failed) return Change::EngineFailed;
  if (base.routed()) return head.routed() ? classify_routes(base, head) : Change::Lost;
  if (head.routed()) return Change::Gained;
  if (base.kind != head.kind || base.cause != head.cause) return Change::CauseChanged;
  return base.detail == head.detail ? Change::Unchanged : Change::WordingOnly;
}

std::vector<std::string> changed_binaries(const Answer& base, const Answer& head) {
  std::vector<std::string> names;
  for (size_t index = 0; index < head.kernels.size(); ++index) {
    if (base.kernels.at(index).hash != head.kernels[index].hash) names.push_back(head.kernels[index].name);
  }
  return names;
}

}  // namespace attest::routing
