// The AMD architectures that attest knows, and every hardware fact in which they differ.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "attest/reference/number_format.hpp"

namespace attest {

enum class Arch : uint8_t { Gfx942, Gfx950 };

struct Architecture {
  Arch id;
  std::string_view name;
  uint32_t elf_machine;  // EF_AMDGPU_MACH
  int compute_units;     // of the MI300X and the MI355X
  int chip_id;           // their PCI ids
  uint32_t lds_bytes;
  uint32_t lds_granule;
  int lds_load_address_bits;  // of M0, for a load into LDS
  DataType fp8;
  bool has_exact_mfma;  // the roundings inside its MFMA are known

  constexpr bool has_fnuz() const { return fp8 == DataType::Fp8E4M3Fnuz; }
};

// In the order of Arch.
inline constexpr std::array kArchitectures{
    Architecture{Arch::Gfx942, "gfx942", 0x4C, 304, 0x74A1, 64 << 10, 512, 16, DataType::Fp8E4M3Fnuz, true},
    Architecture{Arch::Gfx950, "gfx950", 0x4F, 256, 0x75A3, 160 << 10, 1280, 18, DataType::Fp8E4M3, false},
};

constexpr const Architecture& architecture(Arch arch) { return kArchitectures[static_cast<size_t>(arch)]; }

// Null for a name that is not in the table.
constexpr const Architecture* find_architecture(std::string_view name) {
  for (const Architecture& each : kArchitectures) {
    if (each.name == name) return &each;
  }
  return nullptr;
}

// Such as "gfx942 and gfx950".
inline std::string architecture_names() {
  std::string names;
  for (const Architecture& each : kArchitectures) {
    names.append(names.empty() ? "" : (&each == &kArchitectures.back() ? " and " : ", ")).append(each.name);
  }
  return names;
}

}  // namespace attest
