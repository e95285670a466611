// The device "hip", through the stand-in for libamdhip64 or on a real GPU, and the GPU oracle.
#include "attest/kernels/gpu/gpu_device.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/runner/gpu_oracle.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/kernels/gpu/shared_library.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

class HipDevice : public testing::Test {
 protected:
  void SetUp() override {
#ifdef ATTEST_STANDIN
    if (!gpu::installed_gpu("hip")) library_.emplace("ATTEST_HIP_LIBRARY", ATTEST_STANDIN);
#endif
    try {
      arch_ = gpu::GpuDevice("hip").arch();
    } catch (const Unsupported& missing) {
      GTEST_SKIP() << missing.what();
    }
  }
  void TearDown() override {
    if (!IsSkipped()) gpu::session_of("hip").stop();
  }

  Outcome run(const std::string& engine, const Blueprint& blueprint) const {
    return Runner(Target{engine, arch_, "hip"}).run(build_case(blueprint));
  }

  std::optional<Variable> library_;
  std::string arch_;
};

std::string kind_of(const Outcome& outcome) {
  return std::string(outcome.findings.empty() ? name_of(outcome.verdict) : name_of(outcome.findings[0].kind));
}

const Blueprint kPlain{.batches = 2, .max_queries = 33, .max_keys = 70, .qk_dim = 16, .v_dim = 16};

TEST_F(HipDevice, GivesTheExecutorsBytesOnFuzzedGraphs) {
  const auto engine = open_engine("reference", arch_);
  const Generator generator(*engine,
                            {.space = {.max_batches = 2, .max_heads = 2, .max_length = 70, .huge_offsets = false}});
  for (int index = 0; index < 20; ++index) {
    const Problem problem = resolve(build_case(generator.draw(index).blueprint));
    TensorData on_cpu = materialize(problem);
    if (problem.is_backward()) derive_forward_results(problem, on_cpu);
    TensorData on_gpu = on_cpu;
    const RunOptions options{.placement = {.exact_alignment = index % 2 == 0, .straddle = index % 3 == 0}};
    EXPECT_TRUE(engine->execute(problem, on_cpu, {}, *open_device("cpu", arch_), options).diagnostics.empty());
    EXPECT_TRUE(engine->execute(problem, on_gpu, {}, *open_device("hip", arch_), options).diagnostics.empty());
    EXPECT_TRUE(on_cpu == on_gpu) << "case " << index;
  }
}

TEST_F(HipDevice, MovesOnlyThePagesOfASparseOutputThatWereWritten) {
  Blueprint blueprint = kPlain;
  blueprint.arrangements[Port::O] = {.padding = {5'000'001, 0, 0, 0}, .alignment = 2};
  const Problem problem = resolve(build_case(blueprint));
  const auto engine = open_engine("reference", arch_);
  TensorData on_cpu = materialize(problem);
  TensorData on_gpu = on_cpu;
  engine->execute(problem, on_cpu, {}, *open_device("cpu", arch_), {});
  engine->execute(problem, on_gpu, {}, *open_device("hip", arch_), {.placement = {.exact_alignment = true}});
  EXPECT_TRUE(on_cpu == on_gpu);
  EXPECT_LE(on_gpu.at(problem.layout(Port::O).uid).touched_pages().size(), 4U);
}

TEST_F(HipDevice, FindsWritesToGuardZonesAndInputs) {
  const Problem problem = resolve(build_case(kPlain));
  const auto engine = open_engine("reference", arch_);
  const BufferId output = BufferId::tensor(problem.layout(Port::O).uid);
  const auto store_o_at = [&](BufferId buffer, int64_t offset) {
    TensorData data = materialize(problem);
    Plan plan = engine->plan(problem, &data, {});
    for (PointerArgument& pointer : plan.launches.back().pointers) {
      if (pointer.buffer == output) pointer = {pointer.position, buffer, offset};
    }
    return run_plan(problem, data, plan, *open_device("hip", arch_), {}).diagnostics;
  };
  EXPECT_TRUE(store_o_at(output, 0).empty());
  for (const int64_t offset : {-2, 2}) {
    const Diagnostic found = store_o_at(output, offset).at(0);
    EXPECT_EQ(found.kind, FaultKind::OutOfBounds);
    EXPECT_EQ(found.byte_offset, offset < 0 ? offset : static_cast<int64_t>(problem.layout(Port::O).bytes()));
  }
  EXPECT_EQ(store_o_at(BufferId::tensor(problem.layout(Port::Q).uid), 0).at(0).kind, FaultKind::StrayWrite);
  EXPECT_EQ(store_o_at(output, int64_t{1} << 38).at(0).verdict, Verdict::Fail);
}

TEST_F(HipDevice, ReportsACrashAndAHangAndCarriesOn) {
  const Variable patience("ATTEST_GPU_TIMEOUT", "30");
  Blueprint paged = kPlain;
  paged.features = {Feature::Paged};
  paged.k_paging = paged.v_paging = Paging{.page_size = 3};
  EXPECT_EQ(kind_of(run("builtin:fault=page-size-asserted", paged)), "crash");
  EXPECT_EQ(kind_of(run("builtin", paged)), "pass");

  Blueprint keyless = kPlain;
  keyless.features = {Feature::Padded};
  keyless.keys = {0, 70};
  EXPECT_EQ(kind_of(run("builtin:fault=empty-sequence-spins", keyless)), "hang");
  EXPECT_EQ(kind_of(run("builtin", keyless)), "pass");
}

TEST_F(HipDevice, OutlivesARuntimeThatDiesOrNeverAnswers) {
  gpu::GpuDevice device("hip");
  const gpu::Step die{"kernel", [](const gpu::Addresses&) {
                        gpu::session_of("hip").call([](gpu::Driver&, std::string&) { raise(SIGKILL); });
                      }};
  EXPECT_EQ(device.run_steps({}, {&die, 1}, {}).diagnostics.at(0).kind, FaultKind::Crash);
  EXPECT_EQ(kind_of(run("builtin", kPlain)), "pass");

  const gpu::Step stall{"kernel", [](const gpu::Addresses&) {
                          const Variable patience("ATTEST_GPU_TIMEOUT", "0.05");
                          gpu::session_of("hip").call([](gpu::Driver&, std::string&) { pause(); });
                        }};
  EXPECT_EQ(device.run_steps({}, {&stall, 1}, {}).diagnostics.at(0).kind, FaultKind::Hang);
  EXPECT_EQ(kind_of(run("builtin", kPlain)), "pass");
}

TEST_F(HipDevice, TakesROCrsLastWordsForABadAddressAndLeavesNoCoreFile) {
  gpu::GpuDevice device("hip");
  const auto core_limit = [](gpu::Driver&, std::string&) {
    rlimit limit{1, 1};
    getrlimit(RLIMIT_CORE, &limit);
    return limit.rlim_max;
  };
  EXPECT_EQ(gpu::session_of("hip").ask(core_limit), 0U);
  const gpu::Step fault{"kernel", [](const gpu::Addresses&) {
                          gpu::session_of("hip").call([](gpu::Driver&, std::string&) {
                            std::fputs("Memory access fault by GPU node-2 on address 0x7000\n", stderr);
                            std::abort();
                          });
                        }};
  EXPECT_EQ(device.run_steps({}, {&fault, 1}, {}).diagnostics.at(0).kind, FaultKind::OutOfBounds);
}

TEST_F(HipDevice, RefusesAnotherArchitecture) {
  EXPECT_THROW(open_device("hip", arch_ == "gfx942" ? "gfx950" : "gfx942"), Unsupported);
  EXPECT_EQ(choose_target("builtin", "", "hip").arch, arch_);
  EXPECT_EQ(choose_target("builtin", arch_, "").device, "cpu") << "an AMD GPU is used only on request";
}

#ifdef ATTEST_STANDIN
// AITER's launchers register a code object as a fat binary, and look its kernel up by an address of their own.
TEST(Standin, FindsARegisteredKernelByItsKey) {
  const gpu::SharedLibrary library("ATTEST_UNSET", {ATTEST_STANDIN});
  const Launch launch = open_engine("builtin", "gfx942")->plan(resolve(build_case(kPlain)), nullptr, {}).launches.at(0);
  const struct {
    uint32_t magic, version;
    const void* image;
  } wrapper{0x48495046, 1, launch.code->image.data()};
  void* module = library.find<void*(const void*)>("__hipRegisterFatBinary")(&wrapper);
  ASSERT_NE(module, nullptr);
  for (const std::string& symbol : {launch.symbol, std::string("absent")}) {
    library.find<void(void*, const void*, const char*, ...)>("__hipRegisterFunction")(module, &wrapper, symbol.c_str());
    void* function = nullptr;
    const int error = library.find<int(void**, const void*)>("hipGetFuncBySymbol")(&function, &wrapper);
    EXPECT_EQ(error == 0 && function != nullptr, symbol == launch.symbol);
  }
  library.find<void(void*)>("__hipUnregisterFatBinary")(module);
}
#endif

TEST(GpuDevices, AreUnsupportedWithoutTheirRuntime) {
  const Variable hip("ATTEST_HIP_LIBRARY", "/no/such/library");
  const Variable cuda("ATTEST_CUDA_LIBRARY", "/no/such/library");
  EXPECT_THROW(open_device("hip", "gfx942"), Unsupported);
  EXPECT_THROW(open_device("cuda", "sm_90"), Unsupported);
  EXPECT_EQ(choose_target("reference", "", "").device, "cpu");
}

// The reference, with one element of one output spoilt.
class Spoilt : public Engine {
 public:
  Spoilt(Port port, const Index4& index) : port_(port), index_(index) {}

  std::vector<KernelProfile> profiles() const override { return {}; }
  Routing route(const Problem& problem) const override { return reference_->route(problem); }
  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    return reference_->plan(problem, data, sample);
  }
  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    RunReport report = Engine::execute(problem, data, sample, device, options);
    const Layout& layout = problem.layout(port_);
    const double wrong = 1.05 * read_element(problem, data, port_, index_);
    if (sample.empty()) write_bits(data.at(layout.uid), layout.type, layout.offset(index_), encode(layout.type, wrong));
    return report;
  }

 private:
  std::unique_ptr<Engine> reference_ = open_engine("reference", "gfx942");
  Port port_;
  Index4 index_;
};

TEST(GpuOracle, FindsAFaultOutsideTheSample) {
  try {
    open_device("cpu", "gfx942");
  } catch (const Unsupported& missing) {
    GTEST_SKIP() << missing.what();
  }
  // Many keys make the case large; the window keeps it quick.
  Blueprint blueprint{.batches = 2,
                      .q_heads = 3,
                      .k_heads = 3,
                      .v_heads = 3,
                      .max_queries = 2000,
                      .max_keys = 23'000,
                      .qk_dim = 2,
                      .v_dim = 2};
  blueprint.attributes = {.left_bound = 9, .right_bound = 0};
  for (const Port port : {Port::O, Port::DQ}) {
    blueprint.features.set(Feature::Backward, port == Port::DQ);
    const auto engine = std::make_shared<Spoilt>(port, Index4{1, 1, 201, 1});
    Runner runner(engine, open_device("cpu", "gfx942"), 1, open_engine("reference", "gfx942"));
    const Outcome outcome = runner.run(build_case(blueprint));
    ASSERT_TRUE(outcome.checked.sampled);
    ASSERT_EQ(kind_of(outcome), "wrong-value") << outcome.reason;
    EXPECT_NE(outcome.findings[0].summary.find("[1,1,201,1]"), std::string::npos) << outcome.findings[0].summary;
    EXPECT_NE(outcome.findings[0].summary.find(name_of(port)), std::string::npos);
    EXPECT_EQ(outcome.findings.size(), 1U) << "no other output is wrong";
  }
}

}  // namespace
}  // namespace attest
