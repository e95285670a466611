// What a real cuDNN computed on a Hopper GPU, held against the oracle and the bound without one.
#include <gtest/gtest.h>

#include <cmath>

#include "attest/kernels/engines/cudnn/known_faults.hpp"
#include "attest/kernels/engines/cudnn/limits.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/files.hpp"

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

TEST(Cudnn, EachKnownFaultHasACaseThatShowsItAlone) {
  const std::vector<fs::path> paths = cases_in("faults");
  ASSERT_GE(paths.size(), 10U);
  for (const fs::path& path : paths) {
    const Problem problem = resolve(read_case(JsonField::load(path)));
    EXPECT_FALSE(cudnn::check_limits(problem)) << path;
    // The one fault that is worked around, and not declined.
    EXPECT_EQ(cudnn::check_known_faults(problem).value_or(Decline{"nan-padding"}).cause, path.stem());
  }
}

TEST(Cudnn, FinitePaddingReplacesOnlyThePoison) {
  const Problem problem = resolve(read_case(JsonField::load("tests/data/cudnn/faults/nan-padding.json")));
  const TensorData data = materialize(problem);
  const TensorData finite = cudnn::with_finite_padding(problem, data);
  const int64_t keys = problem.keys[0];
  EXPECT_EQ(read_element(problem, finite, Port::V, {0, 0, keys - 1, 3}),
            read_element(problem, data, Port::V, {0, 0, keys - 1, 3}));
  EXPECT_TRUE(std::isnan(read_element(problem, data, Port::V, {0, 0, keys, 3})));
  EXPECT_GT(read_element(problem, finite, Port::V, {0, 0, keys, 3}), 3);
}

}  // namespace
}  // namespace attest
