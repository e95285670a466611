// The wait states that software must put between two instructions, with a column for each architecture.
//
// The sources are AMD's CDNA3 and CDNA4 manuals and LLVM's GCNHazardRecognizer.cpp. wait_state_rules_test.cpp compares
// every row with llc, and lists where the two sources disagree.
#pragma once

#include <bit>

#include "attest/kernels/executor/wait_states/roles.hpp"

namespace attest::executor::wait_states {

// One number, or one for each length of a first instruction that is an MFMA: 2, 4, 8 and 16 passes.
class Waits {
 public:
  constexpr Waits(int always) : by_passes_{always, always, always, always} {}
  constexpr Waits(int two, int four, int eight, int sixteen) : by_passes_{two, four, eight, sixteen} {}

  constexpr int after(unsigned passes) const { return by_passes_[std::countr_zero(passes) - 1]; }

 private:
  std::array<int, 4> by_passes_;
};

struct Side {
  uint32_t classes;  // any of them
  Role role = Role::None;
};

// How the registers of the two sides must meet.
enum class Match : uint8_t { Overlap, Exactly, InPart, OverlapInOtherOpcode, Always };

struct Rule {
  std::string_view phrase;
  Side first;
  Side second;
  Waits gfx942;
  Waits gfx950;
  Match match = Match::Overlap;
};

// In the order of Arch.
inline constexpr std::array<Waits Rule::*, 2> kColumns{&Rule::gfx942, &Rule::gfx950};
static_assert(kColumns.size() == kArchitectures.size(), "each architecture needs its column");

// clang-format off
inline constexpr auto kRules = [] {
  using enum Role;
  using enum Match;
  return std::to_array<Rule>({
      // The manuals' section 4.5, "Manually Inserted Wait States".
      {"a hardware register used after s_setreg",
       {kSetReg, HardwareRegister}, {kSetReg | kGetReg, HardwareRegister},    2, 2},
      {"a vector instruction after s_setreg of VSKIP",
       {kSetsVskip}, {kValu | kMfma | kMemory},                               2, 2, Always},
      {"M0 read after a scalar instruction wrote it",
       {kSalu, ScalarWrites}, {kReadsM0Early, M0},                            1, 1},
      {"a wide store's data overwritten",
       {kWideStore, StoreData}, {kValu | kMfma, Writes},                      2, 2},
      // The manuals and LLVM 22 ask for none. AMD saw wrong data on gfx950: llvm-project pull request 197267.
      {"a wide store's data overwritten",
       {kWideStoreSgprOffset, StoreData}, {kValu | kMfma, Writes},            1, 1},
      {"an SGPR from the VALU read by a memory instruction",
       {kValuToScalar, ScalarWrites}, {kVmem, ScalarReads},                   5, 5},
      {"an SGPR from the VALU used as a lane select",
       {kValuToScalar, ScalarWrites}, {kReadLane | kWriteLane, LaneSelect},   4, 4},
      {"an SGPR from the VALU read as a constant",
       {kValuToScalar, ScalarWrites}, {kValu | kMfma, Constants},             2, 2},
      {"VCC from the VALU read by v_div_fmas",
       {kValuToScalar, ScalarWrites}, {kDivFmas, Vcc},                        4, 4},
      {"DPP after the VALU wrote EXEC",
       {kValuToScalar, ScalarWrites}, {kUsesDpp, Exec},                       5, 5},
      {"a lane access after the VALU wrote EXEC",
       {kValuToScalar, ScalarWrites}, {kReadLane | kWriteLane, Exec},         4, 4},
      {"a lane swap after the VALU wrote EXEC",
       {kValuToScalar, ScalarWrites}, {kPermlane, Exec},                      0, 4},
      {"a VALU result read by a DPP instruction",
       {kValu, Writes}, {kUsesDpp, Reads},                                    2, 2},
      {"a VALU result read by a lane swap",
       {kValu, Writes}, {kPermlane, Reads},                                   0, 2},
      {"a VALU result read by a lane read",
       {kValu, Writes}, {kReadLane, Reads},                                   1, 1},
      {"a result placed by dst_sel or op_sel read by the VALU",
       {kShiftsResult, Writes}, {kValu, ReadsOrKeeps},                        1, 1},
      {"a transcendental's result read by the VALU",
       {kTranscendental, Writes}, {kNotTranscendental, Reads},                1, 1},

      // "Dependency Resolution: Required Independent Instructions", section 7.5 for CDNA3 and 7.6 for CDNA4.
      {"a VALU result read by an MFMA",
       {kPlainValu, Writes}, {kMfma, Reads},                                  2, 2},
      {"an MFMA after the VALU wrote EXEC",
       {kValuToScalar, ScalarWrites}, {kMfma, Exec},                          4, 4},
      {"a dot product's result read as a factor",
       {kDot, Writes}, {kDot, Factors},                                       3, 3},
      {"a dot product's result used by another opcode",
       {kDot, Writes}, {kValu | kMfma | kMemory, ReadsOrWrites},              3, 3, OverlapInOtherOpcode},

      {"an MFMA result read as C",
       {kXdl | kSgemm, Writes}, {kMfma, Addend},            {2, 0, 0, 0},     {2, 0, 0, 0}, Exactly},
      {"an MFMA result read as C",
       {kDgemm, Writes}, {kDgemm, Addend},                  {0, 4, 0, 0},     {0, 4, 0, 0}, Exactly},
      {"an MFMA result read in part as C",
       {kXdl, Writes}, {kXdl, Addend},                      {3, 5, 9, 17},    {4, 6, 10, 18}, InPart},
      {"an MFMA result read in part as C",
       {kXdl, Writes}, {kSgemm | kDgemm, Addend},           {3, 5, 9, 17},    {3, 6, 10, 18}, InPart},
      {"an MFMA result read in part as C",
       {kSgemm, Writes}, {kXdl, Addend},                    {2, 4, 8, 16},    0, InPart},
      {"an MFMA result read in part as C",
       {kSgemm, Writes}, {kSgemm | kDgemm, Addend},         {2, 4, 8, 16},    {2, 4, 8, 16}, InPart},
      {"an MFMA result read in part as C",
       {kDgemm, Writes}, {kSgemm | kDgemm, Addend},         {0, 4, 9, 0},     {0, 4, 0, 17}, InPart},

      {"an MFMA result read as A or B",
       {kXdl, Writes}, {kMfma, Factors},                    {5, 7, 11, 19},   {5, 8, 12, 20}},
      {"an MFMA result read as A or B",
       {kSgemm, Writes}, {kMfma, Factors},                  {4, 6, 10, 18},   {4, 6, 10, 18}},
      {"an MFMA result read as A or B",
       {kDgemm, Writes}, {kMfma, Factors},                  {0, 6, 11, 0},    {0, 6, 0, 19}},

      {"an MFMA result used by the VALU",
       {kXdl, Writes}, {kValu, ReadsOrWrites},              {5, 7, 11, 19},   {5, 8, 12, 20}},
      {"an MFMA result used by the VALU",
       {kSgemm, Writes}, {kValu, ReadsOrWrites},            {4, 6, 10, 18},   {4, 6, 10, 18}},
      {"an MFMA result used by the VALU",
       {kDgemm, Writes}, {kValu, ReadsOrWrites},            {0, 6, 11, 0},    {0, 6, 0, 19}},

      {"an MFMA result read by a memory instruction",
       {kXdl, Writes}, {kMemory, Reads},                    {5, 7, 11, 19},   {5, 8, 12, 20}},
      {"an MFMA result read by a memory instruction",
       {kSgemm, Writes}, {kMemory, Reads},                  {4, 6, 10, 18},   {4, 6, 10, 18}},
      {"an MFMA result read by a memory instruction",
       {kDgemm, Writes}, {kMemory, Reads},                  {0, 9, 18, 0},    {0, 9, 0, 18}},

      {"an MFMA's C overwritten by the VALU",
       {kXdl, Addend}, {kValu, Writes},                     {1, 3, 7, 15},    {1, 3, 7, 15}},

      // From LLVM alone.
      {"an fp64 FMA after an fp64 MFMA",
       {kDgemm}, {kFma64},                                  2,                2, Always},
  });
}();
// clang-format on

}  // namespace attest::executor::wait_states
