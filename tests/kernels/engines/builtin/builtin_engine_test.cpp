// Routing and launches. What the kernel computes is judged against the oracle in tests/fuzz/planted_faults_test.cpp.
#include "attest/kernels/engines/builtin/builtin_engine.hpp"

#include <gtest/gtest.h>

#include <set>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

Problem problem_of(const Blueprint& blueprint) { return resolve(build_case(blueprint)); }

class BuiltinEngineTest : public testing::Test {
 protected:
  void SetUp() override {
    try {
      engine_ = open_builtin_engine("", "gfx942");
    } catch (const Unsupported& error) {
      GTEST_SKIP() << error.what();
    }
  }

  std::string cause_of(const Blueprint& blueprint) const {
    const Routing routing = engine_->route(problem_of(blueprint));
    return std::holds_alternative<Decline>(routing) ? std::get<Decline>(routing).cause : "served";
  }

  static RoutedKernel kernel_of(const Engine& engine, const Blueprint& blueprint = {}) {
    return std::get<Route>(engine.route(problem_of(blueprint))).kernels.at(0);
  }

  static Launch launch_of(const Engine& engine, const Blueprint& blueprint, const Sample& sample = {}) {
    return engine.plan(problem_of(blueprint), nullptr, sample).launches.at(0);
  }

  std::unique_ptr<Engine> engine_;
};

TEST_F(BuiltinEngineTest, ServesWhatItsProfilesPromise) {
  ASSERT_EQ(engine_->profiles().size(), 3);
  for (const KernelProfile& profile : engine_->profiles()) {
    for (const auto& [qk, v] : profile.head_sizes) {
      const Blueprint blueprint{.type = profile.types.at(0), .qk_dim = qk, .v_dim = v};
      EXPECT_EQ(kernel_of(*engine_, blueprint).name, profile.name);
      EXPECT_LE(launch_of(*engine_, blueprint).dynamic_lds_bytes, 64 * 1024);
    }
  }
}

TEST_F(BuiltinEngineTest, DeclinesWithStableCauses) {
  EXPECT_EQ(cause_of({.features = {Feature::Backward}}), "feature");
  EXPECT_EQ(cause_of({.type = DataType::Fp8E4M3}), "data_type");
  EXPECT_EQ(cause_of({.output_type = DataType::Float}), "data_type");
  EXPECT_EQ(cause_of({.qk_dim = 257}), "head_size");
  EXPECT_EQ(cause_of({.type = DataType::Float, .v_dim = 129}), "head_size");
  EXPECT_EQ(cause_of({.batches = 65535}), "served");
  EXPECT_EQ(cause_of({.batches = 65536}), "size_limit");
  EXPECT_EQ(cause_of({.arrangements = {{Port::K, {.alignment = 2}}}}), "served");
  EXPECT_EQ(cause_of({.arrangements = {{Port::K, {.alignment = 1}}}}), "alignment");

  engine_ = open_builtin_engine("", "gfx1250");
  EXPECT_EQ(cause_of({}), "arch");
}

TEST_F(BuiltinEngineTest, RefusesUnknownParameters) {
  EXPECT_THROW(open_builtin_engine("window-off-by-one", "gfx942"), InputError);
  EXPECT_THROW(open_builtin_engine("fault=", "gfx942"), InputError);
  try {
    open_builtin_engine("fault=window", "gfx942");
    FAIL();
  } catch (const InputError& error) {
    EXPECT_NE(std::string(error.what()).find("window-off-by-one"), std::string::npos);
  }
}

TEST_F(BuiltinEngineTest, AFaultChangesTheHashButNotTheName) {
  const RoutedKernel clean = kernel_of(*engine_);
  std::set<std::string> hashes{clean.hash, kernel_of(*open_builtin_engine("", "gfx950")).hash};
  std::set<builtin::Fault> ids;
  for (const PlantedFault& fault : planted_faults()) {
    const RoutedKernel faulty = kernel_of(*open_builtin_engine("fault=" + std::string(fault.name), "gfx942"));
    EXPECT_EQ(faulty.name, clean.name);
    hashes.insert(faulty.hash);
    ids.insert(fault.id);
  }
  EXPECT_EQ(hashes.size(), planted_faults().size() + 2);
  EXPECT_EQ(ids.size(), planted_faults().size());
}

TEST_F(BuiltinEngineTest, ASampleSelectsTheWorkgroupsOfItsRows) {
  const Launch launch =
      launch_of(*engine_, {.batches = 3, .q_heads = 2, .max_queries = 200}, {{2, 1, 63, 65}, {0, 0, 199, 200}});
  EXPECT_EQ(launch.grid, (Dim3{4, 2, 3}));
  EXPECT_EQ(launch.workgroups, (std::vector<Dim3>{{0, 1, 2}, {1, 1, 2}, {3, 0, 0}}));
}

TEST_F(BuiltinEngineTest, TheRoutersBandReachesTheLaunch) {
  const auto without_right_bound = open_builtin_engine("", "gfx942", [](const Problem& problem) {
    builtin::RouterAnswer answer = builtin::default_router(problem);
    std::get<builtin::Dispatch>(answer).band.right.reset();
    return answer;
  });
  const Blueprint open{.max_keys = 8};
  const Blueprint bounded{.max_keys = 8, .attributes = {.right_bound = 2}};
  EXPECT_NE(launch_of(*engine_, bounded).arguments, launch_of(*engine_, open).arguments);
  EXPECT_EQ(launch_of(*without_right_bound, bounded).arguments, launch_of(*engine_, open).arguments);
}

}  // namespace
}  // namespace attest
