// Plain threads, not OpenMP: the Python package shares a process with PyTorch, and two OpenMP runtimes abort it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>

namespace attest {

// Calls work(member) on so many threads at once, the caller's among them. If one throws, give_up() tells the others,
// and the exception reaches the caller once all have ended.
void run_team(int members, const std::function<void(int)>& work, const std::function<void()>& give_up);

// Each thread calls make_worker() once, then worker(task) for the tasks that it takes from [0, tasks).
template <class MakeWorker>
void run_tasks(int64_t tasks, int threads, MakeWorker make_worker) {
  std::atomic<int64_t> next = 0;
  const auto work = [&](int /*member*/) {
    auto worker = make_worker();
    for (int64_t task = next++; task < tasks; task = next++) worker(task);
  };
  run_team(static_cast<int>(std::min<int64_t>(threads, tasks)), work, [&] { next = tasks; });
}

}  // namespace attest
