// The host processor: its vector instruction levels and its floating-point mode.
#pragma once

#include <xmmintrin.h>

#include <array>
#include <cstdint>

// For code that must take on the instruction level of the function that calls it.
#define ATTEST_INLINE [[gnu::always_inline, gnu::flatten]] inline
// For code that only the widest level runs.
#define ATTEST_AVX512 [[gnu::target("avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl")]]

namespace attest::executor {

enum class HostLevel : uint8_t { Baseline, Avx2, Avx512 };

inline HostLevel best_host_level() {
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return HostLevel::Baseline;
  }
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return wide ? HostLevel::Avx512 : HostLevel::Avx2;
}

// One function, compiled once for each level.
template <class... Args>
struct PerLevel {
  using Function = void (*)(Args...);
  std::array<Function, 3> versions{};

  // Attributes rather than compiler flags, so that no shared inline function is built for a level the host lacks.
  template <Function kBody, Function kWideBody = kBody>
  static constexpr PerLevel compiled() {
    return {{baseline<kBody>, avx2<kBody>, avx512<kWideBody>}};
  }
  static constexpr PerLevel same(Function body) { return {{body, body, body}}; }

  Function operator[](HostLevel level) const { return versions[static_cast<size_t>(level)]; }

 private:
  template <Function kBody>
  static void baseline(Args... args) {
    kBody(args...);
  }
  template <Function kBody>
  [[gnu::target("avx2,fma,bmi2")]] static void avx2(Args... args) {
    kBody(args...);
  }
  template <Function kBody>
  ATTEST_AVX512 static void avx512(Args... args) {
    kBody(args...);
  }
};

// While it lives, the thread rounds to nearest even, traps nothing, and keeps or flushes denormals.
class HostFloatMode {
 public:
  explicit HostFloatMode(bool flush) : saved_(_mm_getcsr()) { set(flush); }
  HostFloatMode(const HostFloatMode&) = delete;
  HostFloatMode& operator=(const HostFloatMode&) = delete;
  ~HostFloatMode() { _mm_setcsr(saved_); }

  // The sticky exception flags are set too: raising one that is clear is slow on some processors.
  static void set(bool flush) { _mm_setcsr(kMaskedAndRaised | (flush ? kFlushInputsAndResults : 0)); }

 private:
  static constexpr unsigned kMaskedAndRaised = 0x1FBF;
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned saved_;
};

}  // namespace attest::executor
