// What is under test. An engine declines a problem, or routes it to kernels and plans their launches.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/launch.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/feature.hpp"
#include "attest/reference/numerics.hpp"
#include "attest/reference/problem.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {

struct Decline {
  std::string cause;   // a stable key, such as "head_size"
  std::string detail;  // the field and the value at fault
};

// Thrown by execute() where a kernel is compiled only when it is to run, and the library then refuses the problem.
struct LateDecline : std::runtime_error {
  explicit LateDecline(Decline given) : std::runtime_error(given.detail), decline(std::move(given)) {}
  Decline decline;
};

struct RoutedKernel {
  std::string name;
  std::string hash;
};

struct Route {
  std::vector<RoutedKernel> kernels;  // the one that does the main work first
  Numerics numerics;
  bool own_dropout_stream = false;  // seeded dropout draws another mask than rule 13's, and reports it in rng_dump
};

using Routing = std::variant<Decline, Route>;

struct OptionSpec {
  std::string name;
  std::vector<std::string> values;  // the first is the default
  std::string help;
};

// What a kernel declares about itself, so that a campaign can aim at it and at its tile edges. Only a hint:
// route() decides.
struct KernelProfile {
  std::string name;  // as in Route::kernels
  Options options;   // that select it
  Features required;
  Features optional;
  std::vector<DataType> types;
  std::vector<DataType> output_types;                   // empty: the input's
  std::vector<std::pair<int64_t, int64_t>> head_sizes;  // Dqk and Dv
  std::vector<int64_t> group_sizes;                     // Hq / Hk; empty: any
  std::vector<int64_t> page_sizes;                      // empty: any
  int64_t query_tile = 64;
  int64_t key_tile = 64;
  int64_t query_limit = 0;  // the largest Sq; 0: none
  Encodings encodings;
  std::optional<float> scale;  // if the kernel takes no other
};

// All methods may be called from several threads at once.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::vector<OptionSpec> options() const { return {}; }
  virtual std::vector<KernelProfile> profiles() const = 0;
  // The kernels that the engine ships and no graph reaches, each with the reason.
  virtual std::vector<std::pair<std::string, std::string>> left_out() const { return {}; }

  // The content hash, by name, of each attention file that ships with the engine and that no request shows: kernels
  // that it cannot run, those of other architectures, and host code that it only imitates.
  virtual std::map<std::string, std::string> unreached_files() const { return {}; }

  // Such as "cuDNN 9.19.0", if a library does the work.
  virtual std::string library_version() const { return ""; }

  // If so, no device of attest's runs its kernels.
  virtual bool computes_outputs() const { return false; }

  // Whether a library's own host code launches a case with these options. Only the executor serves such code.
  virtual bool runs_host_code(const Options& /*options*/) const { return false; }

  // Whether route_unchecked() really asks the engine about a graph that breaks the contract.
  virtual bool sees_invalid_graphs() const { return false; }

  // Needs no device and no tensor data, and takes microseconds. Options are in problem.spec.options.
  virtual Routing route(const Problem& problem) const = 0;

  // For a case that may break the contract. The default declines what resolve() refuses, with the cause "invalid".
  virtual Routing route_unchecked(const Case& spec) const;

  // Throws Unsupported for a problem that routes and is too large to run, before any time is spent on its inputs.
  virtual void check_size(const Problem& /*problem*/) const {}

  // For a problem that routes. `data` is null when only the launches are wanted: scratch is then sized, not filled.
  virtual Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const = 0;

  // Leaves the outputs in `data`. The default runs plan() on the device.
  virtual RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                            const RunOptions& options) const;

  // A Python script that makes the problem's call without attest, if host code serves it. It quotes `seen`.
  virtual std::string reproducer(const Problem& /*problem*/, const std::string& /*seen*/) const { return ""; }
};

std::vector<Binding> bind_tensors(const Problem& problem, TensorData& data);

// Runs a plan on the tensors in `data`. The plan's scratch buffers keep what the kernels wrote to them.
RunReport run_plan(const Problem& problem, TensorData& data, Plan& planned, Device& device, const RunOptions& options);

// The value of an option in a problem, or its default.
std::string option_value(const Problem& problem, const OptionSpec& option);

// `spec` is as on the command line: "builtin", "builtin:fault=NAME", "aiter:DIR". Throws InputError.
std::unique_ptr<Engine> open_engine(const std::string& spec, const std::string& arch);

// Whether opening it starts a program or runs a library's code, which no data file may bring about.
bool runs_foreign_code(const std::string& spec);

}  // namespace attest
