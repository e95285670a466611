// Small kernels, each with what the executor must say of it.
#pragma once

#include "kernels/executor/bench.hpp"

namespace attest::executor {

struct Scenario {
  std::string body;
  std::string found;    // as summary() puts it
  std::string message;  // part of one
};

// Wait states have tests of their own, so these kernels need not be padded for them.
void check(const std::vector<Scenario>& scenarios, void (*prepare)(Bench&) = nullptr);

void sanitize(Bench& bench);
void sanitize_two_waves(Bench& bench);

std::string times(int count, const std::string& instruction);

inline constexpr const char* kStore = "; s_waitcnt 0; global_store_dword v41, v1, s[22:23]";

}  // namespace attest::executor
