// Scratch that nobody reads after the run (rule 33), which a GPU therefore does not copy back.
#pragma once

#include <string>
#include <string_view>

#include "attest/kernels/device.hpp"

namespace attest::gpu {

inline constexpr std::string_view kWorkspaceName = "the workspace for ";

inline Scratch workspace(std::string_view purpose, SparseBuffer bytes) {
  return {std::string(kWorkspaceName).append(purpose), std::move(bytes)};
}

inline bool is_workspace(const Binding& binding) {
  return binding.id.space == BufferId::Space::Scratch && binding.name.starts_with(kWorkspaceName);
}

}  // namespace attest::gpu
