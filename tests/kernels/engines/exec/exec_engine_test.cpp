// The protocol from attest's side, against shell scripts that give fixed replies.
#include "attest/kernels/engines/exec/exec_engine.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>

#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

const std::string kRoute = R"({"route": {"kernels": [{"name": "k", "hash": "1"}]}})";

std::string say(const std::string& reply) { return "echo '" + reply + "'"; }

// Greets, and then runs `action` for each request, which is in $line.
std::unique_ptr<Engine> scripted(const std::string& action, const std::string& greeting = R"("ops": ["plan"])") {
  const std::string hello = "read -r line; " + say(R"({"protocol": 1, )" + greeting + "}");
  return open_exec_engine(hello + "; while read -r line; do " + action + "; done", "gfx942");
}

std::string when(const std::string& text, const std::string& action) {
  return "case $line in *'" + text + "'*) " + action + ";; *) " + say(kRoute) + ";; esac";
}

template <class Error, class Call>
std::string message_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

class ExecEngine : public testing::Test {
 protected:
  const Problem plain_ = resolve(build_case({}));
  const Problem half_ = resolve(build_case({.type = DataType::Half}));
};

TEST_F(ExecEngine, ReadsTheGreetingRoutesAndDeclines) {
  const auto engine = scripted(when(R"("half")", say(R"({"decline": {"cause": "type", "detail": "d"}, "later": 1})")),
                               R"("options": [{"name": "pin", "values": ["a", "b"]}], "profiles": [{"name": "k", )"
                               R"("types": ["half"], "head_sizes": [[64, 32]], "required": ["paged"]}])");
  EXPECT_EQ(engine->options().at(0).values, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(engine->profiles().at(0).required, Features{Feature::Paged});
  EXPECT_EQ(std::get<Decline>(engine->route(half_)).cause, "type");
  const Route route = std::get<Route>(engine->route(plain_));
  EXPECT_EQ(route.kernels.at(0).hash, "1");
  EXPECT_EQ(route.numerics.weights, DataType::BFloat16);
  EXPECT_TRUE(engine->plan(plain_, nullptr, {}).launches.empty());
}

TEST_F(ExecEngine, SaysWhoComputesAndWhichLibraryItIs) {
  const auto runner = scripted(say(kRoute), R"("ops": ["plan", "run"], "version": "Toy 1.2")");
  EXPECT_TRUE(runner->computes_outputs());
  EXPECT_EQ(runner->library_version(), "Toy 1.2");
  const auto planner = scripted(say(kRoute));
  EXPECT_FALSE(planner->computes_outputs());
  EXPECT_EQ(planner->library_version(), "");
  EXPECT_TRUE(planner->sees_invalid_graphs());
}

TEST_F(ExecEngine, AnUnsupportedRouteKeepsTheSameProcess) {
  const std::string name_the_last = R"(echo '{"route": {"kernels": [{"name": "'$last'"}]}}')";
  const auto engine = scripted(R"(case $line in *'"half"'*) last=half; )" + say(R"({"unsupported": "why"})") +
                               ";; *) " + name_the_last + ";; esac");
  EXPECT_EQ(message_of<Unsupported>([&] { engine->route(half_); }), "why");
  EXPECT_EQ(std::get<Route>(engine->route(plain_)).kernels.at(0).name, "half");
}

TEST_F(ExecEngine, ForwardsAGraphThatBreaksTheContract) {
  const auto engine = scripted(when(R"("problem":null)", say(R"({"decline": {"cause": "seen"}})")));
  EXPECT_EQ(std::get<Decline>(engine->route_unchecked(build_case({.attributes = {.left_bound = 0}}))).cause, "seen");
  EXPECT_TRUE(std::holds_alternative<Route>(engine->route_unchecked(build_case({}))));
}

std::string plan_with(const std::string& arguments) {
  return say(R"({"plan": {"scratch": [{"name": "s", "size": 4, "data": "0a0b"}], "launches": [{"symbol": "f", )"
             R"("grid": [2, 1, 1], "block": [64, 1, 1], "arguments": [)" +
             arguments + "]}]}}");
}

TEST_F(ExecEngine, LaysArgumentsOutAtTheirNaturalAlignment) {
  const auto engine = scripted(plan_with(R"({"i32": -2}, {"tensor": 1, "offset": 32}, {"bytes": "ff"}, {"f32": 1})"));
  const Plan plan = engine->plan(plain_, nullptr, {});
  const Launch& launch = plan.launches.at(0);
  std::array<uint32_t, 6> words{};
  ASSERT_EQ(launch.arguments.size(), sizeof words);
  std::memcpy(words.data(), launch.arguments.data(), sizeof words);
  EXPECT_EQ(words, (std::array<uint32_t, 6>{0xFFFFFFFE, 0, 0, 0, 0xFF, 0x3F800000}));
  EXPECT_EQ(launch.pointers, (std::vector<PointerArgument>{{8, BufferId::tensor(1), 32}}));
  EXPECT_EQ(read_bits(plan.scratch.at(0).bytes, DataType::Int32, 0), 0xFFFF0B0A);
}

TEST_F(ExecEngine, RefusesAPlanThatPointsNowhere) {
  for (const auto& [argument, cause] : {std::pair{R"({"tensor": 99})", "no tensor with uid 99"},
                                        {R"({"scratch": 1})", "arguments[0].scratch"},
                                        {R"({"bytes": "f"})", "pairs of hex digits"},
                                        {"{}", "expected one of"}}) {
    const auto engine = scripted(plan_with(argument));
    EXPECT_NE(message_of<EngineFailure>([&] { engine->plan(plain_, nullptr, {}); }).find(cause), std::string::npos);
  }
}

TEST_F(ExecEngine, ContainsEachKindOfFailureAndStartsAgain) {
  setenv("ATTEST_EXEC_TIMEOUT", "2", 1);
  for (const auto& [action, cause] : {std::pair<std::string, std::string>{"exit 7", "exited with status 7"},
                                      {"kill -KILL $$", "killed by signal 9"},
                                      {"read -r more", "did not answer route within 2 s"},
                                      {"echo hello", "not valid JSON"},
                                      {say("[]"), "expected an object"},
                                      {say(R"({"route": {"kernels": []}})"), "route.kernels: the list is empty"},
                                      {say(R"({"error": "oops"})"), "error in route: oops"}}) {
    const auto engine = scripted(when(R"("half")", action));
    const std::string message = message_of<EngineFailure>([&] { engine->route(half_); });
    EXPECT_NE(message.find(cause), std::string::npos) << message;
    EXPECT_TRUE(std::holds_alternative<Route>(engine->route(plain_))) << action;
  }
  unsetenv("ATTEST_EXEC_TIMEOUT");
}

TEST_F(ExecEngine, ALineTooManyDoesNotAnswerTheNextRequest) {
  const auto engine = scripted("printf '%s\\n%s\\n' '" + kRoute + "' '" + kRoute + "'");
  engine->route(plain_);
  EXPECT_THROW(engine->route(plain_), EngineFailure);
}

TEST_F(ExecEngine, AProgramThatDoesNotGreetIsBadInput) {
  EXPECT_THROW(open_exec_engine("", "gfx942"), InputError);
  EXPECT_THROW(open_exec_engine("true", "gfx942"), InputError);
  const auto open_newer = [] { open_exec_engine(say(R"({"protocol": 2})"), "gfx942"); };
  EXPECT_NE(message_of<InputError>(open_newer).find("speaks version 1, not 2"), std::string::npos);
}

}  // namespace
}  // namespace attest
