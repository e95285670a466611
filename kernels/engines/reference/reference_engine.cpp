#include "attest/kernels/engines/reference/reference_engine.hpp"

#include <fmt/format.h>

#include "attest/kernels/engines/reference/passes.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"
#include "device_code/reference.hpp"

namespace attest {
namespace reference {
namespace {

const OptionSpec kBlockOption{
    "block", {"auto", "64"}, "The edge of the blocks of scores that the backward pass holds in its workspace"};

KernelProfile profile_of(Direction direction) {
  using enum DataType;
  using enum Feature;
  KernelProfile profile{
      .types = {BFloat16, Half, Float, Double},
      .head_sizes = {{1, 1}, {8, 8}, {13, 35}, {32, 32}, {40, 24}, {64, 64}, {72, 130}, {128, 128}, {192, 128}},
      .query_tile = hip::kStreamRows,
      .key_tile = hip::kStreamRows};
  if (direction == Direction::Forward) {
    profile.name = "reference/forward";
    profile.optional = Features::all().without({Backward, BiasGradient, SinkGradient});
    profile.types.insert(profile.types.end(), {Fp8E4M3, Fp8E5M2, Fp8E4M3Fnuz, Fp8E5M2Fnuz});
  } else {
    profile.name = "reference/backward";
    profile.required = {Backward};
    profile.optional = Features::all().without(
        {Backward, Paged, PackedTable, Stats, MaxSumExp, BlockMask, Descale, BlockDescale, ScaleS, ScaleO, Amax});
  }
  return profile;
}

class ReferenceEngine : public Engine {
 public:
  explicit ReferenceEngine(std::string arch) : arch_(std::move(arch)) {
    const std::string_view image = device_code::reference(arch_);
    if (image.empty()) return;
    hash_ = Hasher().add(image).hex();
    for (const Direction direction : {Direction::Forward, Direction::Backward}) {
      // Devices report coverage and findings by the object's name.
      const KernelProfile& profile = profiles_.emplace_back(profile_of(direction));
      code_.push_back(std::make_shared<const CodeObject>(
          CodeObject{profile.name, std::string(image), Hasher().add(hash_).add(profile.name).hex(),
                     direction == Direction::Forward ? "forward" : "backward"}));
    }
  }

  std::vector<OptionSpec> options() const override { return {kBlockOption}; }
  std::vector<KernelProfile> profiles() const override { return profiles_; }

  Routing route(const Problem& problem) const override {
    if (code_.empty()) return Decline{"arch", fmt::format("{} is not gfx942, gfx950 or sm_90", arch_)};
    if (const int64_t length = std::max(problem.max_queries, problem.max_keys); length >= hip::kMaxLength) {
      return Decline{"length", fmt::format("a sequence length of {} is not below {}", length, hip::kMaxLength)};
    }
    for (const Tensor& tensor : problem.graph().tensors) {
      if (arch_ == "sm_90" && tensor.alignment % size_of(tensor.type) != 0) {
        return Decline{"alignment", fmt::format("{} is not aligned to its elements, as sm_90 demands", tensor.name)};
      }
    }
    return Route{{{code_for(problem)->name, hash_}}, {.accumulator = DataType::Double, .weights = DataType::Double}};
  }

  Plan plan(const Problem& problem, const TensorData* /*data*/, const Sample& sample) const override {
    Planner planner(problem, sample, code_for(problem), arch_ == "sm_90" ? 32 : 64);
    if (problem.is_backward()) {
      plan_backward(planner, option_value(problem, kBlockOption) == "auto" ? largest_block(problem) : kBlockStep);
    } else {
      plan_forward(planner);
    }
    return planner.take_plan();
  }

 private:
  const std::shared_ptr<const CodeObject>& code_for(const Problem& problem) const {
    return code_.at(problem.is_backward() ? 1 : 0);
  }

  std::string arch_;
  std::string hash_;
  // Forward, then backward. Both are empty for an unknown architecture.
  std::vector<KernelProfile> profiles_;
  std::vector<std::shared_ptr<const CodeObject>> code_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<Engine> open_reference_engine(const std::string& arch) {
  if (device_code::reference("gfx942").empty()) {
    throw Unsupported(
        "engine reference: this build has no device code; install clang 22 and lld 22 and configure again");
  }
  return std::make_unique<reference::ReferenceEngine>(arch);
}

}  // namespace attest
