#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

namespace attest {

// Each thread calls make_worker() once, then worker(task) for the tasks that it takes from [0, tasks).
// An exception, which OpenMP would turn into a crash, reaches the caller.
template <class MakeWorker>
void run_tasks(int64_t tasks, int threads, MakeWorker make_worker) {
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    auto worker = make_worker();
    for (int64_t task = next++; task < tasks; task = next++) worker(task);
  };
  const int team = static_cast<int>(std::min<int64_t>(threads, tasks));
  if (team <= 1) return work();

  std::exception_ptr failure;
#pragma omp parallel num_threads(team)
  {
    try {
      work();
    } catch (...) {
      next = tasks;
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace attest
