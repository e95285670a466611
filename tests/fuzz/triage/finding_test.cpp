#include "attest/fuzz/triage/finding.hpp"

#include <gtest/gtest.h>

namespace attest {
namespace {

using enum FaultKind;

Finding at(FaultKind kind, const std::string& site, Verdict verdict = Verdict::Fail) {
  return {verdict, kind, "k", site};
}

Finding at_instruction(FaultKind kind, const std::string& mark, Verdict verdict = Verdict::Fail) {
  return {.verdict = verdict, .kind = kind, .kernel = "k", .site = "0x10", .landmark = {"v_mov_b32", "", mark}};
}

// Such as "+wrong-value:dk -race:v_mov_b32", and "?" if something may be hidden.
std::string changes(const std::vector<Finding>& base, const std::vector<Finding>& head) {
  const FindingChanges found = compare_findings(base, head);
  std::string text;
  for (const Finding& finding : found.added) text += "+" + symptom_of(finding);
  for (const Finding& finding : found.gone) text += "-" + symptom_of(finding);
  return found.obscured ? text + "?" : text;
}

TEST(Findings, AreComparedOutputByOutput) {
  EXPECT_EQ(changes({at(WrongValue, "dq")}, {at(WrongValue, "dq"), at(WrongValue, "dk")}), "+wrong-value:dk?");
  EXPECT_EQ(changes({at(WrongValue, "o")}, {at(WrongMask, "o")}), "?");
  EXPECT_EQ(changes({at(WrongValue, "o")}, {at(Unwritten, "o")}), "?");
  EXPECT_EQ(changes({at(WrongValue, "o")}, {}), "-wrong-value:o");
  EXPECT_EQ(changes({at(WrongValue, "o")}, {at(StrayWrite, "o"), at(WrongValue, "o")}), "+stray-write:o?");
}

TEST(Findings, NeitherTimingNorALeakStandsInForAWrongValue) {
  EXPECT_EQ(changes({at_instruction(MissingWait, "a")}, {at(WrongValue, "o")}),
            "+wrong-value:o-missing-wait:v_mov_b32");
  EXPECT_EQ(changes({at(PaddingLeak, "o")}, {at(PaddingLeak, "o"), at(WrongValue, "o")}), "+wrong-value:o");
  EXPECT_EQ(changes({at(Nondeterministic, "o", Verdict::Hazard)}, {at(WrongValue, "o")}), "+wrong-value:o");
}

TEST(Findings, AreComparedInstructionByInstruction) {
  const Finding failure = at_instruction(MissingWait, "a");
  const Finding milder = at_instruction(Race, "a", Verdict::Hazard);
  EXPECT_EQ(changes({failure}, {failure}), "");
  EXPECT_EQ(changes({failure}, {failure, at_instruction(MissingWait, "b")}), "+missing-wait:v_mov_b32");
  EXPECT_EQ(changes({failure}, {milder}), "-missing-wait:v_mov_b32");
  EXPECT_EQ(changes({milder}, {failure}), "+missing-wait:v_mov_b32");
  EXPECT_EQ(changes({}, {milder}), "+race:v_mov_b32");
}

TEST(Findings, AHazardThatLosesMuchOfItsMarginIsNew) {
  const auto with_margin = [](FaultKind kind, int64_t margin) {
    Finding finding = at_instruction(kind, "a", Verdict::Hazard);
    finding.margin = margin;
    return std::vector{finding};
  };
  EXPECT_EQ(changes(with_margin(MissingWait, 600), with_margin(MissingWait, 300)), "");
  EXPECT_EQ(changes(with_margin(MissingWait, 600), with_margin(MissingWait, 299)), "+missing-wait:v_mov_b32");
  EXPECT_EQ(changes(with_margin(WaitState, -2), with_margin(WaitState, -1)), "");
  EXPECT_EQ(changes(with_margin(WaitState, -2), with_margin(WaitState, -3)), "+wait-state:v_mov_b32");
}

TEST(Findings, ARunThatStoppedSaysNothing) {
  EXPECT_EQ(changes({at(Crash, "0x20")}, {at(WrongValue, "o")}), "?");
  EXPECT_EQ(changes({at(WrongValue, "o")}, {at(Crash, "")}), "+crash");
  EXPECT_EQ(changes({at(Hang, "0x20")}, {}), "-hang");
}

}  // namespace
}  // namespace attest
