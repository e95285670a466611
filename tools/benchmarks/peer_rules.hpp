// Models of how hipDNN and FlashAttention test a forward kernel. docs/builtin.md states what they assume.
#pragma once

#include <memory>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/oracles/oracle.hpp"

namespace attest::benchmarks {

enum class PeerRule { HipDnn, FlashAttention };

enum class Catch {
  Missed,
  ByChance,  // only the executor saw something, such as a stray access; hardware may or may not show it
  Caught,
};

// A rule with the inputs and graphs that go with it.
class PeerSuite {
 public:
  explicit PeerSuite(PeerRule rule);

  size_t size() const { return tests_.size(); }
  Catch run(const Engine& engine, Device& device) const;

 private:
  struct Test {
    Problem problem;
    TensorData inputs;
    Expected expected;
    double plain_error = 0;  // the largest of a plain implementation in the inputs' precision
  };

  bool accepts(const Test& test, const TensorData& results) const;

  PeerRule rule_;
  std::vector<Test> tests_;
};

}  // namespace attest::benchmarks
