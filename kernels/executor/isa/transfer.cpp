#include "attest/kernels/executor/isa/transfer.hpp"

#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/floats.hpp"

namespace attest::executor {
namespace {

// Four lanes of four dwords, either way.
ATTEST_INLINE void transpose(const std::array<const U32*, 4>& from, const std::array<U32*, 4>& to, int count) {
  __m128 quads[4];
  for (int i = 0; i < 4; ++i) quads[i] = _mm_load_ps(reinterpret_cast<const float*>(from[i]));
  _MM_TRANSPOSE4_PS(quads[0], quads[1], quads[2], quads[3]);
  for (int i = 0; i < count; ++i) _mm_store_ps(reinterpret_cast<float*>(to[i]), quads[i]);
}

template <int kDwords>
void spread(const LaneBytes& bytes, Row* rows) {
  for (int lane = 0; lane < kLanes; lane += 4) {
    std::array<U32*, 4> to{};
    for (int i = 0; i < kDwords; ++i) to[i] = &rows[i][lane];
    transpose({bytes[lane].data(), bytes[lane + 1].data(), bytes[lane + 2].data(), bytes[lane + 3].data()}, to,
              kDwords);
  }
}

template <class T>
T value_at(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T, class Body>
void apply(void* memory, LaneWords& lane) {
  const T old = value_at<T>(memory);
  T result = Body{}(old, value_at<T>(lane.data()));
  if constexpr (std::is_floating_point_v<T>) result = canonical(result);
  std::memcpy(memory, &result, sizeof result);
  std::memcpy(lane.data(), &old, sizeof old);
}

template <class T, class Body>
constexpr AtomicOperation atomic(std::string_view memory_name, std::string_view lds_name, Body /*body*/,
                                 U64 magnitude_bits = 0) {
  return {memory_name, lds_name, sizeof(T), false, apply<T, Body>, magnitude_bits};
}

template <class T>
void compare_and_swap(void* memory, LaneWords& lane) {
  const T old = value_at<T>(memory);
  if (old == value_at<T>(&lane[sizeof(T) / 4])) std::memcpy(memory, lane.data(), sizeof old);
  std::memcpy(lane.data(), &old, sizeof old);
}

template <class Narrow>
U32 add_pairs(U32 a, U32 b) {
  const auto sum = [](U32 x, U32 y) { return Narrow::nearest(Narrow{x}.value() + Narrow{y}.value()).bits; };
  return sum(a, b) | sum(a >> 16, b >> 16) << 16;
}

constexpr auto kReplace = [](auto /*old*/, auto b) { return b; };
constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kAddFlushed = [](float a, float b) { return flushed(a) + flushed(b); };
constexpr auto kSubtract = [](auto a, auto b) { return a - b; };
constexpr auto kMin = [](auto a, auto b) { return std::min(a, b); };
constexpr auto kMax = [](auto a, auto b) { return std::max(a, b); };
constexpr auto kFloatMin = [](auto a, auto b) { return minimum(a, b); };
constexpr auto kFloatMax = [](auto a, auto b) { return maximum(a, b); };
constexpr auto kAnd = [](auto a, auto b) { return a & b; };
constexpr auto kOr = [](auto a, auto b) { return a | b; };
constexpr auto kXor = [](auto a, auto b) { return a ^ b; };

constexpr AtomicOperation kAtomics[] = {
    atomic<U32>("swap", "wrxchg_b32", kReplace),
    atomic<U64>("swap_x2", "wrxchg_b64", kReplace),
    {"cmpswap", "cmpst_b32", 4, true, compare_and_swap<U32>},
    {"cmpswap_x2", "cmpst_b64", 8, true, compare_and_swap<U64>},
    atomic<U32>("add", "add_u32", kAdd),
    atomic<U64>("add_x2", "add_u64", kAdd),
    atomic<U32>("sub", "sub_u32", kSubtract),
    atomic<U64>("sub_x2", "sub_u64", kSubtract),
    atomic<I32>("smin", "min_i32", kMin),
    atomic<I64>("smin_x2", "min_i64", kMin),
    atomic<U32>("umin", "min_u32", kMin),
    atomic<U64>("umin_x2", "min_u64", kMin),
    atomic<I32>("smax", "max_i32", kMax),
    atomic<I64>("smax_x2", "max_i64", kMax),
    atomic<U32>("umax", "max_u32", kMax),
    atomic<U64>("umax_x2", "max_u64", kMax),
    atomic<U32>("and", "and_b32", kAnd),
    atomic<U64>("and_x2", "and_b64", kAnd),
    atomic<U32>("or", "or_b32", kOr),
    atomic<U64>("or_x2", "or_b64", kOr),
    atomic<U32>("xor", "xor_b32", kXor),
    atomic<U64>("xor_x2", "xor_b64", kXor),
    atomic<U32>("inc", "inc_u32", [](U32 a, U32 limit) { return a >= limit ? 0 : a + 1; }),
    atomic<U32>("dec", "dec_u32", [](U32 a, U32 limit) { return a == 0 || a > limit ? limit : a - 1; }),
    {"add_f32", "add_f32", 4, false, apply<float, decltype(kAdd)>, 0x7FFFFFFF, apply<float, decltype(kAddFlushed)>},
    atomic<double>("add_f64", "add_f64", kAdd, 0x7FFFFFFFFFFFFFFF),
    atomic<float>("", "min_f32", kFloatMin),
    atomic<float>("", "max_f32", kFloatMax),
    atomic<double>("min_f64", "min_f64", kFloatMin),
    atomic<double>("max_f64", "max_f64", kFloatMax),
    atomic<U32>(
        "pk_add_f16", "pk_add_f16", [](U32 a, U32 b) { return add_pairs<Half>(a, b); }, 0x7FFF7FFF),
    atomic<U32>(
        "pk_add_bf16", "pk_add_bf16", [](U32 a, U32 b) { return add_pairs<BFloat16>(a, b); }, 0x7FFF7FFF),
};

}  // namespace

std::span<const AtomicOperation> atomic_operations() { return kAtomics; }

void bytes_to_registers(const LaneBytes& bytes, Width width, LaneMask lanes, Row* registers) {
  static constexpr std::array kSpread{spread<1>, spread<2>, spread<3>, spread<4>};
  std::array<Row, 4> spare;
  Row* rows = lanes == kAllLanes ? registers : spare.data();
  kSpread[width.dwords() - 1](bytes, rows);
  if (width.bytes < 4) {
    const U32 unused = 32 - 8 * width.bytes;
    ATTEST_EACH_LANE(lane) {
      const U32 top = rows[0][lane] << unused;
      rows[0][lane] = width.sign_extend ? static_cast<I32>(top) >> unused : top >> unused;
    }
  }
  if (rows != registers) copy_lanes(registers, rows, width.dwords(), lanes);
}

void registers_to_bytes(const Row* registers, Width width, LaneBytes& bytes) {
  const int last = width.dwords() - 1;
  for (int lane = 0; lane < kLanes; lane += 4) {
    const auto quad = [&](int row) { return &registers[std::min(row, last)][lane]; };
    transpose({quad(0), quad(1), quad(2), quad(3)},
              {bytes[lane].data(), bytes[lane + 1].data(), bytes[lane + 2].data(), bytes[lane + 3].data()}, 4);
  }
  if (width.high_half) {
    for (auto& lane : bytes) lane[0] >>= 16;
  }
}

}  // namespace attest::executor
