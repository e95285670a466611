// The vector kernels for matrix products.
#if defined(ATTEST_PRODUCT_KERNELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ATTEST_PRODUCT_KERNELS_INL
#undef ATTEST_PRODUCT_KERNELS_INL
#else
#define ATTEST_PRODUCT_KERNELS_INL
#endif

#include <bit>

#include "attest/oracles/fast/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attest::fast::HWY_NAMESPACE {

using Integers = hn::Vec<hn::ScalableTag<int32_t>>;

// Sums wrap, because the padding of a panel holds arbitrary numbers.
HWY_INLINE Integers fused(Integers a, Integers b, Integers c) {
#if HWY_TARGET == HWY_SCALAR
  const int64_t low = static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw);
  return Integers(static_cast<int32_t>(low + (a.raw >> 16) * (b.raw >> 16) + c.raw));
#else
  constexpr hn::ScalableTag<int16_t> kHalves;
  Integers unused_on_x86 = c;
  return hn::ReorderWidenMulAccumulate(hn::ScalableTag<int32_t>(), hn::BitCast(kHalves, a), hn::BitCast(kHalves, b), c,
                                       unused_on_x86);
#endif
}

// A tile of the result stays in registers: 12 of AVX2's 16, 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
// A few rows of the left factor stay in L1 while a block of the right one, this large, streams past them from L2.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kBlockDepth = 512;

enum class Form { Plain, Transposed, WithMovement, Vnni };

// The same sum in one instruction. Highway has it only in a target that would double this file's code.
template <class V>
HWY_INLINE V fused_with_vnni(V a, V b, V c) {
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(c.raw) : "v"(a.raw), "v"(b.raw));
  return c;
}

template <class T, Form Kind, int Rows, int Vectors>
class Tile {
 public:
  HWY_INLINE Tile(const Product<T>& block, int64_t row, int64_t column)
      : block_(block), first_(row * block.result_stride + column) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      left_[r] = block.left + (row + r) * block.left_row_stride;
      // Otherwise clang works out each row's address from the one before, in every step of the inner loop.
      asm("" : "+r"(left_[r]));
    }
    if constexpr (Kind == Form::Transposed) prefetch_next_rows(column);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      const int64_t at = Vectors * kStep == kPanelWidth<T> ? column : column + v * kStep;
      const int64_t lane = Vectors * kStep == kPanelWidth<T> ? v * kStep : at % kPanelWidth<T>;
      right_[v] = block.right + at / kPanelWidth<T> * block.panel_stride + lane;
    }
  }

  HWY_INLINE void run() {
    for_each_sum([&](Vector& sum, int64_t at)
                     HWY_ATTR { sum = block_.accumulate ? hn::LoadU(kTag, block_.result + at) : hn::Zero(kTag); });
    if constexpr (Kind == Form::WithMovement) {
      for (int64_t k = 0; k < block_.depth; k += kMovementDepth) {
        add_products(k, std::min(k + kMovementDepth, block_.depth));
        for_each_sum([&](Vector& sum, int64_t at) HWY_ATTR {
          const Vector moved = hn::Abs(sum - hn::LoadU(kTag, block_.result + at));
          hn::StoreU(moved + hn::LoadU(kTag, block_.movement + at), kTag, block_.movement + at);
          hn::StoreU(sum, kTag, block_.result + at);
        });
      }
    } else {
      add_products(0, block_.depth);
      for_each_sum([&](Vector& sum, int64_t at) HWY_ATTR { hn::StoreU(sum, kTag, block_.result + at); });
    }
  }

 private:
  using Vector = hn::Vec<hn::ScalableTag<T>>;
  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr int64_t kStep = hn::MaxLanes(kTag);

  // Their sums come from far out in the caches. So do their factors, a line for each step of the depth, of which each
  // tile of these rows asks for a share.
  HWY_INLINE void prefetch_next_rows(int64_t column) {
    for_each_sum([&](Vector&, int64_t at)
                     HWY_ATTR { __builtin_prefetch(block_.result + at + Rows * block_.result_stride); });
    constexpr int64_t kShare = kMostBlockRows * Vectors * kStep / 128;  // all of them, at the usual head size
    const int64_t first = column / (Vectors * kStep) * kShare;
    for (int64_t k = first; k < std::min(first + kShare, block_.depth); ++k) {
      __builtin_prefetch(left_[0] + k * block_.left_depth_stride + kPanelWidth<T> + Rows, 0, 2);
    }
  }

  // Calls visit(sum, its place in the result).
  template <class Visit>
  HWY_INLINE void for_each_sum(Visit visit) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) visit(sums_[r][v], first_ + r * block_.result_stride + v * kStep);
    }
  }

  HWY_INLINE void add_products(int64_t begin, int64_t end) {
#pragma GCC unroll 4
    for (int64_t k = begin; k < end; ++k) {
      Vector right[Vectors];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) right[v] = hn::LoadU(kTag, right_[v] + k * kPanelWidth<T>);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
        const Vector factor =
            hn::Set(kTag, Kind == Form::Transposed ? left_[0][k * block_.left_depth_stride + r] : left_[r][k]);
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) {
          if constexpr (Kind == Form::Vnni) {
            sums_[r][v] = fused_with_vnni(factor, right[v], sums_[r][v]);
          } else {
            sums_[r][v] = fused(factor, right[v], sums_[r][v]);
          }
          // Otherwise the additions of several steps are reordered until they spill.
          if constexpr (std::is_integral_v<T>) sums_[r][v] = pinned(sums_[r][v]);
        }
      }
    }
  }

  const Product<T>& block_;
  const T* left_[Rows];
  int64_t first_;
  const T* right_[Vectors];
  Vector sums_[Rows][Vectors];
};

template <class T, Form Kind, int Rows>
HWY_NOINLINE HWY_FLATTEN void multiply_rows(const Product<T>& shared, int64_t row) {
  constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<T>());
  const Product<T> block = shared;  // which no store can change
  int64_t column = 0;
  for (; column + kTileVectors * kStep <= block.columns; column += kTileVectors * kStep) {
    Tile<T, Kind, Rows, kTileVectors>(block, row, column).run();
  }
  if constexpr (kTileVectors * kStep > kPanelWidth<T>) {
    for (; column < block.columns; column += kStep) Tile<T, Kind, Rows, 1>(block, row, column).run();
  }
}

template <class T, Form Kind>
void multiply_blocks(const Product<T>& product) {
  const int64_t widest = kBlockBytes / sizeof(T) / std::bit_ceil<uint64_t>(std::min(product.depth, kBlockDepth));
  for (int64_t column = 0; column < product.columns; column += widest) {
    for (int64_t k = 0; k < product.depth; k += kBlockDepth) {
      Product<T> block = product;
      block.columns = std::min(widest, product.columns - column);
      block.depth = std::min(kBlockDepth, product.depth - k);
      block.left += k * product.left_depth_stride;
      block.right += column / kPanelWidth<T> * product.panel_stride + k * kPanelWidth<T>;
      block.result += column;
      if constexpr (Kind == Form::WithMovement) block.movement += column;
      block.accumulate = product.accumulate || k > 0;
      int64_t row = 0;
      for (; row + kTileRows <= block.rows; row += kTileRows) multiply_rows<T, Kind, kTileRows>(block, row);
      for (; row + 2 <= block.rows; row += 2) multiply_rows<T, Kind, 2>(block, row);
      if (row < block.rows) multiply_rows<T, Kind, 1>(block, row);
    }
  }
}

template <class T>
void multiply(const Product<T>& product) {
  if constexpr (std::is_same_v<T, double>) {
    if (product.movement != nullptr) return multiply_blocks<T, Form::WithMovement>(product);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (product.left_depth_stride != 1) return multiply_blocks<T, Form::Transposed>(product);
  }
  if constexpr (std::is_integral_v<T> && HWY_TARGET == HWY_AVX3) {
    if (__builtin_cpu_supports("avx512vnni")) return multiply_blocks<T, Form::Vnni>(product);
  }
  multiply_blocks<T, Form::Plain>(product);
}

template <class T>
HWY_INLINE Doubles load_widened(const T* values) {
  return hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<T, decltype(kDoubles)>(), values));
}

// Calls visit(at, sum), in order, for the vectors of `Groups` groups from `first` on.
template <size_t Groups, class Visit>
HWY_INLINE void sum_residuals(const RowSum& sum, size_t first, Visit visit) {
  constexpr size_t kVectors = Groups * kGroupVectors;
  Doubles sums[kVectors];
  for (Doubles& vector : sums) vector = all(0);
#pragma GCC unroll 1
  for (const Residual& residual : sum.residuals) {
    const float* row = sum.rows + residual.index * sum.stride + first;
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) sums[v] = fused(all(residual.value), load_widened(row + v * kLanes), sums[v]);
  }
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) visit(first + v * kLanes, sums[v]);
}

template <class Visit>
HWY_INLINE void for_each_residual_sum(const RowSum& sum, size_t count, Visit visit) {
  size_t first = 0;
  for (; first + kGroup < count; first += 2 * kGroup) sum_residuals<2>(sum, first, visit);
  if (first < count) sum_residuals<1>(sum, first, visit);
}

inline void sum_rows(const RowSum& sum, std::span<double> result) {
  for_each_residual_sum(sum, result.size(), [result](size_t at, Doubles value) HWY_ATTR {
    hn::StoreU(value, kDoubles, result.data() + at);
  });
}

inline void join_products(const ProductParts& parts, std::span<double> result) {
  // In locals, which no store can change.
  const int32_t* const whole = parts.whole;
  const double* const key_units = parts.key_units;
  const double* of_key = parts.key_residuals;
  const Doubles unit = all(parts.unit);
  const Doubles factor = all(parts.factor);
  for_each_residual_sum(parts.own_residuals, result.size(), [&](size_t at, Doubles own) HWY_ATTR {
    double of_keys[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane, of_key += kKeyResidualStride) of_keys[lane] = *of_key;
    const Doubles in_units = load_widened(whole + at) * hn::LoadU(kDoubles, key_units + at);
    hn::StoreU(fused(in_units, unit, own + hn::LoadU(kDoubles, of_keys)) * factor, kDoubles, result.data() + at);
  });
}

}  // namespace attest::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
