#include "attest/kernels/engine.hpp"

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// A buffer that no port names is a table of ragged offsets.
Binding bind_tensor(const Problem& problem, Uid uid, SparseBuffer& bytes) {
  const Tensor& tensor = *problem.graph().find(uid);
  Binding binding{BufferId::tensor(uid), tensor.name, &bytes, false, static_cast<uint64_t>(tensor.alignment)};
  for (const Port port : all_ports()) {
    if (problem.graph().uid_at(port) != uid) continue;
    binding.name = name_of(port);
    binding.writable = role_of(port, problem.graph().direction) == Role::Output;
    binding.layout = &problem.layout(port);
    break;
  }
  return binding;
}

}  // namespace

Routing Engine::route_unchecked(const Case& spec) const {
  try {
    return route(resolve(spec));
  } catch (const InvalidGraph& error) {
    return Decline{"invalid", error.what()};
  }
}

RunReport Engine::execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                          const RunOptions& options) const {
  Plan planned = plan(problem, &data, sample);
  return run_plan(problem, data, planned, device, options);
}

std::vector<Binding> bind_tensors(const Problem& problem, TensorData& data) {
  std::vector<Binding> bindings;
  bindings.reserve(data.size());
  for (auto& [uid, bytes] : data) bindings.push_back(bind_tensor(problem, uid, bytes));
  return bindings;
}

RunReport run_plan(const Problem& problem, TensorData& data, Plan& planned, Device& device, const RunOptions& options) {
  std::vector<Binding> bindings = bind_tensors(problem, data);
  for (size_t position = 0; position < planned.scratch.size(); ++position) {
    Scratch& scratch = planned.scratch[position];
    bindings.push_back({BufferId::scratch(position), scratch.name, &scratch.bytes, scratch.writable});
    bindings.back().pointers = scratch.pointers;
  }
  RunReport report = device.run(bindings, planned.launches, options);
  for (const Launch& launch : planned.launches) report.code[launch.code->name] = launch.code;
  return report;
}

std::string option_value(const Problem& problem, const OptionSpec& option) {
  const auto found = problem.spec.options.find(option.name);
  return found != problem.spec.options.end() ? found->second : option.values.front();
}

}  // namespace attest
