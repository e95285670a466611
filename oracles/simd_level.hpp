// Which vector instructions the fast oracle uses. The choice changes its speed and no bit of its results.
#pragma once

#include <string_view>
#include <vector>

namespace attest {

enum class SimdLevel { Off, Avx2, Avx512 };

std::string_view name_of(SimdLevel level);       // "off", "avx2" or "avx512"
std::vector<SimdLevel> supported_simd_levels();  // by this processor, slowest first

// The level last forced, else the one that ATTEST_SIMD names, else the fastest. Both throw InputError for a level
// that this processor lacks.
SimdLevel simd_level();
void force_simd_level(SimdLevel level);

}  // namespace attest
