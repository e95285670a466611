#include "attest/bundles/sources/buffer_plan.hpp"

#include "attest/reference/geometry.hpp"

namespace attest {

std::map<Uid, BufferPlan> plan_buffers(const Problem& problem) {
  std::map<Uid, BufferPlan> plans;
  const auto add = [&](const std::string& name, Role role, const Layout& layout) {
    const uint64_t poison = role == Role::Output ? output_poison(layout.type) : input_poison(layout.type);
    plans.try_emplace(layout.uid, BufferPlan{name, role, layout.type, layout.bytes(), poison});
  };
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const std::string name(name_of(port));
    if (!problem.tensor(port).alias) add(name, role_of(port, problem.graph().direction), problem.layout(port));
    if (const auto offsets = problem.tensor(port).ragged_offset) {
      add(name + "_ragged_offset", Role::Input, dense_layout(*problem.graph().find(*offsets), name));
    }
  }
  return plans;
}

TensorData blank_buffers(const Problem& problem) {
  TensorData data;
  for (const auto& [uid, plan] : plan_buffers(problem)) data.try_emplace(uid, plan.bytes, plan.poison);
  return data;
}

}  // namespace attest
