#include "attest/oracles/simd_level.hpp"

#include <fmt/format.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <string>

#include "attest/oracles/fast/vector_kernels.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

std::atomic<std::optional<SimdLevel>> forced_level;

SimdLevel supported_level_named(std::string_view name, std::string_view origin) {
  std::string names;
  for (const SimdLevel level : supported_simd_levels()) {
    if (name_of(level) == name) return level;
    names += fmt::format(" {}", name_of(level));
  }
  throw InputError(fmt::format("{}: this processor has no level \"{}\"; choose from:{}", origin, name, names));
}

SimdLevel default_level() {
  const char* name = std::getenv("ATTEST_SIMD");
  if (name == nullptr || *name == '\0') return supported_simd_levels().back();
  return supported_level_named(name, "ATTEST_SIMD");
}

}  // namespace

std::string_view name_of(SimdLevel level) {
  constexpr std::array<std::string_view, 3> kNames{"off", "avx2", "avx512"};
  return kNames.at(static_cast<size_t>(level));
}

std::vector<SimdLevel> supported_simd_levels() {
  std::vector<SimdLevel> levels;
  for (const SimdLevel level : {SimdLevel::Off, SimdLevel::Avx2, SimdLevel::Avx512}) {
    if (fast::vector_kernels_for(level) != nullptr) levels.push_back(level);
  }
  return levels;
}

SimdLevel simd_level() {
  if (const std::optional<SimdLevel> level = forced_level.load()) return *level;
  static const SimdLevel level = default_level();
  return level;
}

void force_simd_level(SimdLevel level) { forced_level = supported_level_named(name_of(level), "SIMD level"); }

}  // namespace attest
