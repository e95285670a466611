// Plain loops, compiled again for each level. The compiler may neither fuse nor reorder their arithmetic, so all
// versions give the same bits. A loop marked `omp simd` must therefore not carry a sum from one step to the next.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "attest/oracles/simd_level.hpp"

namespace attest::fast {

// For numbers without a sign. Of x = std::max(x, y), clang makes a masked store, and those are very slow on Zen.
template <class T>
void raise_to(T& value, T least) {
  if constexpr (sizeof(T) == 4) {
    value = std::bit_cast<T>(uint32_t{std::max(std::bit_cast<uint32_t>(value), std::bit_cast<uint32_t>(least))});
  } else {
    value = std::fmax(value, least);
  }
}

template <class Loops>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(Loops loops) {
  loops();
}

template <class Loops>
[[gnu::target("avx2,avx512f,avx512bw,avx512dq,avx512vl"), gnu::flatten]] void run_with_avx512(Loops loops) {
  loops();
}

// `loops` should capture by value, or the compiler must allow for a store that changes a captured variable.
template <class Loops>
void vectorised(Loops loops) {
  switch (simd_level()) {
    case SimdLevel::Off:
      return loops();
    case SimdLevel::Avx2:
      return run_with_avx2(loops);
    case SimdLevel::Avx512:
      return run_with_avx512(loops);
  }
}

}  // namespace attest::fast
