// What a real cuDNN computed on a Hopper GPU, held against the oracle and the bound without one; and the files of
// what cuDNN and PyTorch are known to get wrong.
#include <gtest/gtest.h>

#include "attest/fuzz/triage/known.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/kernels/engines/cudnn/limits.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/reference/cases/blueprint_of.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> cases_in(const std::string& folder) {
  std::vector<fs::path> paths;
  for (const auto& entry : fs::directory_iterator("tests/data/cudnn/" + folder)) {
    if (entry.path().extension() == ".json") paths.push_back(entry.path());
  }
  return paths;
}

// NAME.bin holds the bytes of the outputs of NAME.json, one after another in the order of their ports.
Comparison judge_recording(const Case& spec, fs::path path) {
  const Problem problem = resolve(spec);
  TensorData data = materialize(problem);
  if (problem.is_backward()) derive_forward_results(problem, data);
  const Expected expected = fast_oracle(problem, data);
  const std::string recording = read_file(path.replace_extension(".bin"));
  size_t used = 0;
  for (const Port port : problem.ports(Role::Output)) {
    const Layout& layout = problem.layout(port);
    const std::string bytes = recording.substr(used, layout.bytes());
    data.at(layout.uid).write(0, std::as_bytes(std::span(bytes)));
    used += layout.bytes();
  }
  EXPECT_EQ(used, recording.size());
  return compare(problem, expected, cudnn::numerics_of(problem), data);
}

TEST(Cudnn, RecordedResultsPassAndFailForAnotherScale) {
  const std::vector<fs::path> paths = cases_in("results");
  ASSERT_GE(paths.size(), 6U);
  for (const fs::path& path : paths) {
    SCOPED_TRACE(path);
    Case spec = read_case(JsonField::load(path));
    for (const Mismatch& mismatch : judge_recording(spec, path).mismatches) ADD_FAILURE() << mismatch.summary;
    spec.graph.attributes.scale = 1.1F * spec.graph.attributes.scale.value_or(1);
    EXPECT_FALSE(judge_recording(spec, path).mismatches.empty());
  }
}

// Each trigger must hold in its example, and be gone from the case that is left once it has been removed.
void expect_removable(const Cause& cause, const Admission& admits) {
  std::optional<Problem> problem = resolve(cause.example->spec);
  ASSERT_TRUE(admits(*problem));
  if (cause.is_leak()) return;
  const Condition* trigger = cause.trigger_in(*problem, "sm_90");
  ASSERT_NE(trigger, nullptr);
  problem = without(*trigger, *problem, "sm_90", admits);
  ASSERT_TRUE(problem.has_value());
  EXPECT_EQ(cause.trigger_in(*problem, "sm_90"), nullptr);
}

// `admits` stands in for the library, which needs a GPU to route.
void expect_sound(const fs::path& path, const std::function<bool(const Cause&, const Problem&)>& admits) {
  const std::vector<Cause> causes = load_known(path);
  ASSERT_FALSE(causes.empty());
  const Problem plain = resolve(build_case({.max_queries = 64, .max_keys = 64}));
  for (const Cause& cause : causes) {
    SCOPED_TRACE(cause.id);
    ASSERT_TRUE(cause.example.has_value());
    EXPECT_FALSE(cause.note.empty());
    EXPECT_TRUE(Pattern(cause.kernels, cause.id).found_in(cause.example->kernel));
    EXPECT_EQ(cause.trigger_in(plain, "sm_90"), nullptr);
    expect_removable(cause, [&](const Problem& problem) { return admits(cause, problem); });
  }
}

TEST(Cudnn, EachKnownCauseHasAnExampleFromWhichItsTriggerCanBeRemoved) {
  expect_sound("kernels/engines/cudnn/known.json", [](const Cause& cause, const Problem& problem) {
    return !cudnn::check_limits(problem) && cudnn::kernel_name(problem) == cause.example->kernel;
  });
}

TEST(PyTorch, EachKnownCauseHasAnExampleFromWhichItsTriggerCanBeRemoved) {
  expect_sound("tools/python/attest/adapters/pytorch-known.json", [](const Cause& cause, const Problem& problem) {
    return features_of(problem) == features_of(resolve(cause.example->spec));
  });
}

TEST(Cudnn, TheExampleOfMixedOffsetTypesKeepsThemWhenItIsRebuilt) {
  const std::vector<Cause> causes = load_known("kernels/engines/cudnn/known.json");
  const auto cause = std::ranges::find(causes, "offset-types", &Cause::id);
  ASSERT_NE(cause, causes.end());
  EXPECT_NE(cause->trigger_in(resolve(build_case(blueprint_of(resolve(cause->example->spec)))), "sm_90"), nullptr);
}

}  // namespace
}  // namespace attest
