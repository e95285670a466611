#include "attest/reference/support/parallel.hpp"

#include <exception>
#include <thread>
#include <vector>

namespace attest {

void run_team(int members, const std::function<void(int)>& work, const std::function<void()>& give_up) {
  if (members <= 1) return work(0);
  std::vector<std::exception_ptr> failures(members);
  const auto attempt = [&](int member) {
    try {
      work(member);
    } catch (...) {
      failures[member] = std::current_exception();
      give_up();
    }
  };
  {
    std::vector<std::jthread> others;
    others.reserve(members - 1);
    for (int member = 1; member < members; ++member) others.emplace_back(attempt, member);
    attempt(0);
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace attest
