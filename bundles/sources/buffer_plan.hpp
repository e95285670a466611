#pragma once

#include <map>
#include <string>

#include "attest/reference/tensor_data.hpp"

namespace attest {

// One buffer that a problem uses.
struct BufferPlan {
  std::string name;  // its port's, or "<port>_ragged_offset"
  Role role = Role::Input;
  DataType type = DataType::Float;
  uint64_t bytes = 0;
  uint64_t poison = 0;
};

// The buffers that materialize() makes.
std::map<Uid, BufferPlan> plan_buffers(const Problem& problem);

// Those buffers, untouched.
TensorData blank_buffers(const Problem& problem);

}  // namespace attest
