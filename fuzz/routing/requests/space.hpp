// The requests that a routing sweep asks about: format "attest-route-space" (docs/routing.md).
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::routing {

inline constexpr size_t kMaxRequests = 1'000'000;

inline constexpr Features kFeaturesOfOtherAxes{
    Feature::Padded,         Feature::RaggedQ, Feature::RaggedKv,   Feature::Paged,  Feature::Gqa,
    Feature::UnequalKvHeads, Feature::Causal,  Feature::RightBound, Feature::Window, Feature::BottomRight};

struct NamedCase {
  std::string name;
  Case spec;
};

struct AxisValue {
  std::string label;  // such as "lengths=1,8"
  std::function<void(Blueprint&)> apply;
};
using Axis = std::vector<AxisValue>;

// A union of blocks, each the product of its axes, followed by whole cases. Requests are made on demand.
class RequestSpace {
 public:
  explicit RequestSpace(const JsonField& document);
  static RequestSpace of_cases(const std::vector<NamedCase>& cases, const std::string& source);

  size_t size() const { return block_requests_ + cases_.size(); }
  std::string label(size_t request) const;
  std::optional<Blueprint> blueprint(size_t request) const;  // none for a whole case
  Case spec(size_t request) const;
  // None if the request breaks the contract, as some corners of a product do.
  std::optional<Problem> problem(size_t request) const;

  const std::string& text() const { return text_; }  // the document on one line; equal texts are equal spaces

 private:
  struct Block {
    std::vector<Axis> axes;
    size_t size = 1;
  };

  void visit_values(size_t request, const std::function<void(const AxisValue&)>& visit) const;

  std::vector<Block> blocks_;
  size_t block_requests_ = 0;
  std::vector<NamedCase> cases_;
  std::string text_;
};

// The axes of one block, in the order in which they must be applied.
std::vector<Axis> read_axes(const JsonField& block);

// Each value of each option but the default adds a small block, and so does each kernel.
RequestSpace default_space(const std::vector<OptionSpec>& options, const std::vector<KernelProfile>& profiles);

}  // namespace attest::routing
