// What came of running one case.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "attest/reference/feature.hpp"
#include "attest/reference/verdict.hpp"

namespace attest {

// A grid with a character a cell; '.' is a cell that was not looked at.
struct Picture {
  enum class Kind {
    Errors,  // error over bound: '0' to '5' for up to 1/4, 1/2, 1, 4, 64 and more; '6' for NaN
    Mask,    // 'h' hidden and 'v' visible as wanted, 'm' missing, 'x' extra
  };

  Kind kind = Kind::Errors;
  std::string caption;
  std::vector<std::string> rows;
};

struct Finding {
  Verdict verdict = Verdict::Fail;  // Fail or Hazard
  FaultKind kind = FaultKind::WrongValue;
  std::string kernel;
  std::string site;     // an instruction's address or an output's name; the same wherever one fault shows
  std::string summary;  // one line
  std::string detail;   // further lines: the instruction, the wave, a drawing of the mask
  std::vector<Picture> pictures;

  bool same_fault(const Finding& other) const {
    return verdict == other.verdict && kind == other.kind && kernel == other.kernel && site == other.site;
  }
};

struct Seconds {
  double inputs = 0;
  double engine = 0;
  double oracle = 0;
  double judge = 0;

  Seconds& operator+=(const Seconds& other) {
    inputs += other.inputs;
    engine += other.engine;
    oracle += other.oracle;
    judge += other.judge;
    return *this;
  }
};

struct Outcome {
  Verdict verdict = Verdict::Pass;
  std::vector<Finding> findings;  // failures first
  std::string cause;              // declined: the engine's stable key
  std::string reason;             // declined, invalid or unjudged: why
  std::vector<std::string> kernels;
  Features features;
  bool sampled = false;    // only some rows were run and judged
  double worst_ratio = 0;  // the largest error / bound among elements that pass
  Seconds seconds;
  std::map<std::string, std::vector<bool>> coverage;  // basic blocks, per kernel
};

constexpr bool is_judged(Verdict verdict) {
  return verdict == Verdict::Pass || verdict == Verdict::Fail || verdict == Verdict::Hazard;
}

// Cases by verdict.
struct Counts {
  std::array<int64_t, 6> by_verdict{};

  int64_t& operator[](Verdict verdict) { return by_verdict[static_cast<size_t>(verdict)]; }
  int64_t operator[](Verdict verdict) const { return by_verdict[static_cast<size_t>(verdict)]; }
  int64_t judged() const { return (*this)[Verdict::Pass] + (*this)[Verdict::Fail] + (*this)[Verdict::Hazard]; }
  Counts& operator+=(const Counts& other) {
    for (size_t index = 0; index < by_verdict.size(); ++index) by_verdict[index] += other.by_verdict[index];
    return *this;
  }
  bool operator==(const Counts&) const = default;
};

inline constexpr std::array kVerdicts{Verdict::Pass,     Verdict::Fail,    Verdict::Hazard,
                                      Verdict::Declined, Verdict::Invalid, Verdict::Unjudged};

}  // namespace attest
