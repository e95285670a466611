#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/worker.hpp"
#include "attest/reference/support/process.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {

// Spreads tasks over worker processes. One that dies or stalls costs its task and is replaced.
class WorkerPool {
 public:
  // `command` starts a process that calls serve_tasks(). If it is empty, `local` does the work in this process.
  WorkerPool(const CampaignSettings& settings, Worker& local, std::vector<std::string> command, int jobs);

  // Whether a further task would start soon.
  bool has_room() const;
  void submit(const Task& task);

  // Waits a moment for results, and returns those that have come, in any order.
  std::vector<TaskResult> collect();

 private:
  struct Slot {
    std::unique_ptr<ChildProcess> process;
    std::deque<Task> tasks;  // the first is running
    Stopwatch running;
  };

  void dispatch();
  void collect_from(Slot& slot, std::vector<TaskResult>& results);

  std::string settings_message_;
  Worker& local_;
  std::vector<std::string> command_;
  std::vector<Slot> slots_;
  std::deque<Task> waiting_;
};

}  // namespace attest
