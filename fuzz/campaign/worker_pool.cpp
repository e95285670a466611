#include "attest/fuzz/campaign/worker_pool.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/fuzz/campaign/worker_messages.hpp"

namespace attest {
namespace {

// A worker holds its next tasks while the campaign reads its last result or saves its state.
constexpr size_t kTasksPerWorker = 3;
constexpr double kTaskSeconds = 900;
constexpr double kPollSeconds = 0.1;

}  // namespace

WorkerPool::WorkerPool(const CampaignSettings& settings, Worker& local, std::vector<std::string> command, int jobs)
    : settings_message_(settings_message(settings, local.triage().causes())),
      local_(local),
      command_(std::move(command)),
      slots_(command_.empty() ? 0 : jobs) {}

bool WorkerPool::has_room() const { return waiting_.empty(); }

void WorkerPool::submit(const Task& task) {
  // A campaign that stops waits for its shrinks, so they go first.
  waiting_.insert(task.shrink ? waiting_.begin() : waiting_.end(), task);
  dispatch();
}

void WorkerPool::dispatch() {
  // A shrink takes as long as hundreds of cases, so nothing queues behind one.
  const auto load = [](const Slot& slot) {
    const bool shrinks =
        std::any_of(slot.tasks.begin(), slot.tasks.end(), [](const Task& task) { return task.shrink.has_value(); });
    return shrinks ? kTasksPerWorker : slot.tasks.size();
  };
  while (!waiting_.empty() && !slots_.empty()) {
    Slot& slot = *std::min_element(slots_.begin(), slots_.end(),
                                   [&](const Slot& a, const Slot& b) { return load(a) < load(b); });
    if (load(slot) == kTasksPerWorker) return;
    // A failed send shows in collect(), as a process that has ended.
    if (!slot.process) {
      slot.process = std::make_unique<ChildProcess>(command_);
      slot.process->send_line(settings_message_, kTaskSeconds);
    }
    if (slot.tasks.empty()) slot.running.lap();
    slot.process->send_line(task_message(waiting_.front()), kTaskSeconds);
    slot.tasks.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

void WorkerPool::collect_from(Slot& slot, std::vector<TaskResult>& results) {
  while (!slot.tasks.empty()) {
    const auto line = slot.process->receive_line(0);
    if (!line) break;
    results.push_back(read_result_message(slot.tasks.front(), *line));
    slot.tasks.pop_front();
    slot.running.lap();
  }
  if (slot.tasks.empty() || (!slot.process->ended() && slot.running.seconds() < kTaskSeconds)) return;

  const std::string ending =
      slot.process->ended() ? slot.process->stop() : fmt::format("gave no answer in {} s", kTaskSeconds);
  results.push_back(local_.abandon(slot.tasks.front(), "attest's worker " + ending));
  waiting_.insert(waiting_.begin(), slot.tasks.begin() + 1, slot.tasks.end());
  slot = {};
}

std::vector<TaskResult> WorkerPool::collect() {
  std::vector<TaskResult> results;
  if (slots_.empty() && !waiting_.empty()) {
    results.push_back(local_.perform(waiting_.front()));
    waiting_.pop_front();
  }
  std::vector<ChildProcess*> busy;
  for (const Slot& slot : slots_) {
    if (!slot.tasks.empty()) busy.push_back(slot.process.get());
  }
  if (!busy.empty()) ChildProcess::wait_for_any(busy, kPollSeconds);
  for (Slot& slot : slots_) collect_from(slot, results);
  dispatch();
  return results;
}

}  // namespace attest
