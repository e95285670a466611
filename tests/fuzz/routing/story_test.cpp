// Two variants of the built-in router replay a real review of a routing change, on the executor.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "attest/fuzz/routing/gate/diff.hpp"
#include "attest/fuzz/routing/gate/witnesses.hpp"
#include "attest/kernels/engines/builtin/builtin_engine.hpp"
#include "support.hpp"

namespace attest::routing {
namespace {

using builtin::Dispatch;
using builtin::Router;
using builtin::RouterAnswer;

bool is_decode(const Problem& problem) { return problem.max_queries == 1; }

// Serves every decode step as if it were aligned bottom-right.
RouterAnswer careless_base(const Problem& problem) {
  RouterAnswer answer = builtin::default_router(problem);
  if (is_decode(problem)) std::get<Dispatch>(answer).band.diagonal = Diagonal::BottomRight;
  return answer;
}

// Refuses what base got wrong, and with it two things that base got right.
RouterAnswer strict_head(const Problem& problem) {
  const Band& band = problem.band;
  if (!is_decode(problem) || band.is_open()) return builtin::default_router(problem);
  const bool causal = band.diagonal == Diagonal::BottomRight && band.right == 0;
  return causal ? builtin::default_router(problem) : Decline{"mask", "decode must be causal and bottom-right"};
}

Router altering(const std::function<void(const Problem&, Dispatch&)>& alter) {
  return [alter](const Problem& problem) {
    RouterAnswer answer = builtin::default_router(problem);
    alter(problem, std::get<Dispatch>(answer));
    return answer;
  };
}

Router refusing_decode(const std::string& cause, const std::string& detail) {
  return [=](const Problem& problem) {
    return is_decode(problem) ? Decline{cause, detail} : builtin::default_router(problem);
  };
}

EngineSource engine_with(const Router& router, const std::string& parameters = "") {
  return [=](const std::string& arch) { return open_builtin_engine(parameters, arch, router); };
}

constexpr const char* kBlock = R"("batch": [1], "heads": [1], "head_size": [16], "lengths": [[1, 8], 4],
    "alignment": ["top-left", "bottom-right"], "left_bound": [null, 3], "right_bound": [null, 0, 1, 16])";

Diff diff_of(const EngineSource& base, const EngineSource& head, DiffSettings settings = {},
             const std::string& block = kBlock, const std::string& arch = "gfx950") {
  settings.cases = 60;
  const Record before = record_routes("base", base, {arch}, space_of(block), 1);
  const Record after = record_routes("head", head, {arch}, space_of(block), 1);
  return diff_routes({before, base}, {after, head}, settings);
}

int64_t count(const Diff& diff, std::string_view name) {
  const auto counts = diff.counts();
  return std::find_if(counts.begin(), counts.end(), [&](const auto& each) { return each.first == name; })->second;
}

// The ruling of the group whose condition holds for a decode step of eight keys.
Ruling ruling_on(const Diff& diff, const Band& band) {
  const Attributes attributes{.diagonal_alignment = band.diagonal, .left_bound = band.left, .right_bound = band.right};
  const Problem problem = resolve(build_case({.max_keys = 8, .qk_dim = 16, .v_dim = 16, .attributes = attributes}));
  for (const Group& group : diff.groups) {
    if (holds(group.condition, problem, "gfx950")) return group.ruling;
  }
  return Ruling::Harmless;
}

TEST(RoutingStory, LostRoutesAreRegressionsOnlyWhereBaseWasRight) {
  const Diff diff = diff_of(engine_with(careless_base), engine_with(strict_head));
  EXPECT_TRUE(diff.blocked());
  EXPECT_EQ(ruling_on(diff, {3, std::nullopt, Diagonal::BottomRight}), Ruling::Regression);
  EXPECT_EQ(ruling_on(diff, {std::nullopt, 16, Diagonal::BottomRight}), Ruling::Regression);
  EXPECT_EQ(ruling_on(diff, {3, std::nullopt, Diagonal::TopLeft}), Ruling::Fix);
  EXPECT_EQ(ruling_on(diff, {std::nullopt, 0, Diagonal::TopLeft}), Ruling::Fix);
  EXPECT_EQ(ruling_on(diff, {3, 0, Diagonal::BottomRight}), Ruling::Harmless);
  // Top-left with right bound 16 sees all eight keys either way, so base was right there too.
  EXPECT_EQ(count(diff, "lost"), 12);
  EXPECT_EQ(count(diff, "regression"), 6);
  EXPECT_EQ(count(diff, "fix"), 6);

  for (const Group& group : diff.groups) {
    if (group.ruling != Ruling::Fix) continue;
    EXPECT_EQ(group.witness->base.standing, Standing::Wrong);
    EXPECT_LE(resolve(*group.witness->spec).qk_dim, 8) << "the witness was not shrunk";
  }
  const auto is_new_twin = [](const InconsistentGroup& group) {
    return group.is_new && group.kind == Inconsistency::RefusedTwin;
  };
  EXPECT_TRUE(std::any_of(diff.inconsistencies.begin(), diff.inconsistencies.end(), is_new_twin));
}

TEST(RoutingStory, AChangedDefaultScaleIsCaughtThoughTheKernelIsTheSame) {
  const Router head = altering([](const Problem& problem, Dispatch& dispatch) {
    if (!problem.attributes().scale) dispatch.scale = 1 / std::sqrt(static_cast<float>(problem.qk_dim));
  });
  const Diff diff = diff_of(engine_with(builtin::default_router), engine_with(head), {},
                            R"("heads": [1], "head_size": [16], "lengths": [4, 9], "scale": [null, 0.5])");
  ASSERT_EQ(diff.groups.size(), 1);
  EXPECT_EQ(diff.groups[0].change, Change::LaunchChanged);
  EXPECT_EQ(diff.groups[0].ruling, Ruling::Regression);
  EXPECT_EQ(diff.groups[0].phrase, "scale unset");
  EXPECT_NE(diff.groups[0].example.find("was 3f800000, is 3e800000"), std::string::npos) << diff.groups[0].example;
}

TEST(RoutingStory, ADroppedRightBoundIsARegressionAndASharedLaunch) {
  const Router head = altering([](const Problem&, Dispatch& dispatch) {
    if (dispatch.band.right > 0) dispatch.band.right.reset();
  });
  const Diff diff = diff_of(engine_with(builtin::default_router), engine_with(head));
  EXPECT_EQ(count(diff, "launch-changed"), 16);
  EXPECT_EQ(count(diff, "regression"), 6) << "right bound 1, except in bottom-right decode";
  EXPECT_EQ(count(diff, "verified"), 10);
  ASSERT_FALSE(diff.inconsistencies.empty());
  EXPECT_EQ(diff.inconsistencies[0].kind, Inconsistency::SharedLaunch);
  EXPECT_TRUE(diff.inconsistencies[0].is_new);
}

TEST(RoutingStory, AProbeFindsOneKeyTooManyThatSeededInputsHide) {
  const EngineSource base = engine_with(builtin::default_router);
  const EngineSource head = engine_with(altering([](const Problem&, Dispatch& dispatch) { ++*dispatch.band.left; }));
  const auto space = space_of(R"("batch": [1], "heads": [1], "lengths": [[1, 1024]], "alignment": ["bottom-right"],
                                 "left_bound": [1000], "scale": [0.0])");
  const Problem problem = *space->problem(0);
  Sides sides(base, head, "gfx950", "cpu", 1);
  const auto ruling = [&](int probes) { return examine(sides, sides.ask_both(problem), problem, probes).ruling; };
  EXPECT_EQ(ruling(0), Ruling::Verified);
  EXPECT_EQ(ruling(8), Ruling::Regression);
}

TEST(RoutingStory, WordingAndRefactorsDoNotBlock) {
  const DiffSettings strict{.expect_identical = true};
  const EngineSource base = engine_with(refusing_decode("shape", "no decode"));
  const Diff reworded = diff_of(base, engine_with(refusing_decode("shape", "Sq must be above 1")), strict);
  EXPECT_FALSE(reworded.blocked());
  EXPECT_EQ(count(reworded, "wording-only"), 16);
  EXPECT_EQ(reworded.groups.at(0).phrase, "Sq=1");

  const Diff refactored =
      diff_of(engine_with(builtin::default_router), engine_with(altering([](auto&, auto&) {})), strict);
  EXPECT_TRUE(refactored.groups.empty());
  EXPECT_TRUE(refactored.inconsistencies.empty());
  EXPECT_EQ(refactored.runs, 0);

  const EngineSource renamed = engine_with(refusing_decode("decode", "no decode"));
  EXPECT_FALSE(diff_of(base, renamed).blocked());
  EXPECT_TRUE(diff_of(base, renamed, strict).blocked());
}

TEST(RoutingStory, AGainIsJudgedByHeadAlone) {
  const EngineSource base = engine_with(refusing_decode("shape", ""));
  EXPECT_EQ(count(diff_of(base, engine_with(builtin::default_router)), "verified"), 16);
  EXPECT_EQ(count(diff_of(base, engine_with(careless_base)), "regression"), 6);
}

TEST(RoutingStory, AChangedBinaryIsARegressionOneWayAndAFixTheOther) {
  const EngineSource clean = engine_with(builtin::default_router);
  const EngineSource faulty = engine_with(builtin::default_router, "fault=window-off-by-one");
  const std::string block = R"("heads": [1], "head_size": [16], "lengths": [8], "left_bound": [3])";
  for (const auto& [base, head, ruling] :
       {std::tuple{clean, faulty, Ruling::Regression}, {faulty, clean, Ruling::Fix}}) {
    const Diff diff = diff_of(base, head, {}, block);
    const auto reached = std::find_if(diff.groups.begin(), diff.groups.end(), [](auto& g) { return g.requests > 0; });
    EXPECT_EQ(reached->topic, "builtin/fwd_bf16");
    EXPECT_EQ(reached->ruling, ruling);
    EXPECT_EQ(diff.groups.size(), 3) << "the two kernels that no request reaches are fuzzed too";
  }
}

TEST(RoutingStory, AFixIsNotBlamedForAnOldFaultThatItUncovers) {
  // With no keys, base returns before it gets to damage Q.
  const Problem problem = resolve(build_case(
      {.features = {Feature::Padded}, .max_queries = 4, .max_keys = 8, .qk_dim = 16, .v_dim = 16, .keys = {0}}));
  const auto blames_head = [&](const std::string& faults) {
    Sides sides(engine_with(builtin::default_router, "fault=" + faults),
                engine_with(builtin::default_router, "fault=query-written-back"), "gfx950", "cpu", 1);
    return sides.compare(problem, sides.ask_both(problem), {}).ruling == Ruling::Regression;
  };
  EXPECT_FALSE(blames_head("empty-sequence-skipped+query-written-back"));
  EXPECT_TRUE(blames_head("empty-sequence-skipped"));
}

TEST(RoutingStory, AKernelWithTooLittleEvidenceIsUnverifiedAndSaysWhatItNeeds) {
  const EngineSource base = engine_with(builtin::default_router, "fault=sink-ignored");
  const EngineSource head = engine_with(builtin::default_router, "fault=sink-ignored+sink-ignored");
  const std::string block = R"("heads": [1], "head_size": [16], "lengths": [8])";
  EXPECT_FALSE(diff_of(base, head, {}, block).blocked());
  const Diff hurried = diff_of(base, head, {.seconds = 1e-9}, block);
  ASSERT_EQ(hurried.groups.size(), 3);
  for (const Group& group : hurried.groups) {
    EXPECT_EQ(group.ruling, Ruling::Unverified);
    EXPECT_EQ(group.evidence->shortfall, std::to_string(60 - group.evidence->cases) + " more cases");
  }
}

TEST(RoutingStory, ALostRequestIsNoFixBecauseOfATimingFinding) {
  const EngineSource base = engine_with(builtin::default_router, "fault=lds-read-not-awaited");
  const EngineSource head = engine_with(refusing_decode("shape", ""), "fault=lds-read-not-awaited");
  EXPECT_EQ(count(diff_of(base, head), "regression"), 16);
}

TEST(RoutingStory, WhatCannotBeRunBlocksUnlessApproved) {
  const EngineSource base = engine_with(builtin::default_router);
  const EngineSource head = engine_with(refusing_decode("shape", ""));
  DiffSettings settings{.device = "none"};
  const Diff unrun = diff_of(base, head, settings);
  EXPECT_EQ(count(unrun, "regression"), 16) << "base is not shown to be wrong on what is lost";
  EXPECT_EQ(count(diff_of(head, base, settings), "unverified"), 16);
  EXPECT_TRUE(unrun.blocked());

  const auto approve = [&](const std::string& entries) {
    settings.approvals = read_approvals(
        JsonField::parse(R"({"format": "attest-approvals", "version": 1, "approvals": [)" + entries + "]}", "a.json"));
    return diff_of(base, head, settings);
  };
  const Diff partly = approve(R"({"when": {"Sq": 1, "alignment": "top-left"}, "reason": "unused"},
                                 {"verdict": "unverified", "reason": "old"})");
  EXPECT_TRUE(partly.blocked());
  EXPECT_EQ(count(partly, "approved"), 8);
  ASSERT_EQ(partly.stale_approvals.size(), 1);
  EXPECT_EQ(partly.stale_approvals[0].reason, "old");
  EXPECT_FALSE(approve(R"({"change": "lost", "kernel": "builtin/fwd_bf16", "reason": "moved"})").blocked());
}

}  // namespace
}  // namespace attest::routing
