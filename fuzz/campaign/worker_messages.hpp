// The lines between a campaign and its worker processes. Both ends are the same program, so they have no version.
#pragma once

#include <string>

#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

std::string settings_message(const CampaignSettings& settings, const std::vector<Cause>& known);
std::string task_message(const Task& task);

// Throws the InputError that the worker met, if that is what the line says.
TaskResult read_result_message(const Task& task, const std::string& line);

// The body of a worker process: reads the settings and then tasks from stdin until it closes.
void serve_tasks();

}  // namespace attest
