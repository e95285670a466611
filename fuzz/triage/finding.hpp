// Something wrong that a run showed, and the one answer to "is this the same fault?".
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attest/reference/support/json.hpp"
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

// An instruction, by what survives when a kernel is built again and its addresses move.
struct Landmark {
  std::string mnemonic;
  std::string outline;  // a hash of the mnemonics around it
  std::string mark;     // two hashes of its text, with what comes before and after; unique in the kernel
};

struct Finding {
  Verdict verdict = Verdict::Fail;  // Fail or Hazard
  FaultKind kind = FaultKind::WrongValue;
  std::string kernel;
  std::string site;     // an output, a buffer or an instruction's address
  std::string summary;  // one line
  std::string detail;   // further lines: the instruction, the wave, a drawing of the mask
  std::vector<Picture> pictures;
  Landmark landmark;  // only where the instruction itself is at fault
  std::string hash;   // of that instruction's kernel, or else of the whole route; empty if the engine gives none
  std::optional<int64_t> margin;  // the issue slots that protect it; of wait states, minus those that are lacking
  std::string source;             // "FILE:LINE", if the code object has DWARF

  bool is_at_instruction() const { return !landmark.mark.empty(); }
};

// The kind and where it shows, such as "wrong-value:o" or "race:ds_write_b64". A wrong mask is a wrong value.
std::string symptom_of(const Finding& finding);

// The same symptom, and the same instruction if one is at fault. Verdicts may differ.
bool same_fault(const Finding& a, const Finding& b);

// Whether `finding` is among `findings`, and is no worse than it is there.
bool is_among(const Finding& finding, std::span<const Finding> findings);

// Whether one of `findings` leaves the run with nothing to say about the place at which `finding` shows: the run
// stopped, or that output was wrong already.
bool is_obscured(const Finding& finding, std::span<const Finding> findings);

// Whether it shows that a caller gets a wrong answer or damaged memory, whatever the timing and the padding.
bool is_harmful(const Finding& finding);

// Two runs of one case.
struct FindingChanges {
  std::vector<Finding> added;  // a hazard that has lost much of its margin is among these
  std::vector<Finding> gone;
  std::vector<Finding> kept;
  bool obscured = false;  // the earlier run was so wrong that a new fault could hide behind it
};

FindingChanges compare_findings(std::span<const Finding> earlier, std::span<const Finding> later);

Finding read_finding(const JsonField& field);
Json finding_to_json(const Finding& finding);
Verdict read_verdict(const JsonField& field);

}  // namespace attest
