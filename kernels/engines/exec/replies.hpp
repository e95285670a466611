// The lines that attest receives. All throw InputError for a malformed one, and ignore keys that they do not know.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/reference/support/json.hpp"

namespace attest::exec {

struct Greeting {
  bool plans = false;
  bool runs = false;
  std::vector<OptionSpec> options;
  std::vector<KernelProfile> profiles;
  std::string version;
  bool is_hosted = false;  // it wants to be started again, on the HIP stand-in
};

Greeting read_greeting(const JsonField& reply);

// A route that declares no numerics is taken to round its weights to `input_type`.
Routing read_routing(const JsonField& reply, DataType input_type);

using CodeLoader = std::function<std::shared_ptr<const CodeObject>(const std::string& path, const std::string& name)>;

// Without a loader, launches get no code.
Plan read_plan(const JsonField& reply, const Problem& problem, const CodeLoader& load);

}  // namespace attest::exec
