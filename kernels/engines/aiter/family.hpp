// The kernels of one folder of the tree, with the rules of their launcher.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/aiter/tree.hpp"

namespace attest::aiter {

inline const std::string kForwardFolder = "fmha_v3_fwd";
inline const std::string kBackwardFolder = "fmha_v3_bwd";
inline const std::string kPagedFolder = "pa";
inline const std::string kLatentFolder = "mla";
inline const std::string kLatentV4Folder = "mla_v4";
inline const std::string kForwardV4Folder = "fmha_v4_fwd";

class Family {
 public:
  virtual ~Family() = default;

  virtual std::vector<KernelProfile> profiles() const = 0;
  // The reason for each code object that a table names and that has no profile.
  virtual std::map<std::string, std::string> left_out() const { return {}; }

  virtual std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const = 0;
  virtual Routing route(const Problem& problem) const = 0;
  virtual Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const = 0;

  // What AITER's host code does to the tensors before and after the launches.
  virtual void prepare(const Problem& /*problem*/, const Sample& /*sample*/, TensorData& /*data*/) const {}
  virtual void finish(const Problem& /*problem*/, const Sample& /*sample*/, const Plan& /*plan*/,
                      TensorData& /*data*/) const {}
};

// Each is null if the tree lists no kernel of the family.
std::unique_ptr<Family> open_forward(const Tree& tree);
std::unique_ptr<Family> open_backward(const Tree& tree);
std::unique_ptr<Family> open_paged(const Tree& tree);
std::unique_ptr<Family> open_latent(const Tree& tree);
std::unique_ptr<Family> open_latent_v4(const Tree& tree);
std::unique_ptr<Family> open_forward_v4(const Tree& tree);

}  // namespace attest::aiter
