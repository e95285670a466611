// Vector integer and bit operations.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

ATTEST_INLINE U32 u24(U32 value) { return value & 0xFFFFFF; }
ATTEST_INLINE U32 i24(U32 value) { return static_cast<I32>(value << 8) >> 8; }

ATTEST_INLINE Flagged<U32> add_with_carry(U32 a, U32 b, bool carry) {
  const U32 sum = a + b + (carry ? 1 : 0);
  return {sum, carry ? sum <= a : sum < a};
}

ATTEST_INLINE Flagged<U32> subtract_with_borrow(U32 a, U32 b, bool borrow) {
  return {a - b - (borrow ? 1 : 0), borrow ? a <= b : a < b};
}

ATTEST_INLINE U32 permuted_byte(U32 high, U32 low, U32 selector) {
  const U32 byte = ((selector & 4) != 0 ? high : low) >> (selector & 3) * 8 & 0xFF;
  const U32 sign = ((selector & 2) != 0 ? high : low) >> ((selector & 1) * 16 + 15) & 1;
  if (selector < 8) return byte;
  if (selector < 12) return sign * 0xFF;
  return selector == 12 ? 0 : 0xFF;
}

ATTEST_INLINE U32 permute(U32 high, U32 low, U32 selectors) {
  return permuted_byte(high, low, selectors & 0xFF) | permuted_byte(high, low, selectors >> 8 & 0xFF) << 8 |
         permuted_byte(high, low, selectors >> 16 & 0xFF) << 16 | permuted_byte(high, low, selectors >> 24) << 24;
}

constexpr auto kPermute = [](U32 high, U32 low, U32 selectors) { return permute(high, low, selectors); };

// Kernels pack their weights with this, and then every lane picks the same plain bytes.
ATTEST_INLINE void permute_rows(const LaneRows& rows) {
  const Row& selectors = *rows.src[2];
  const U32 first = selectors[0];
  U32 unusual = first & 0xF8F8F8F8;
  for (const U32 each : selectors) unusual |= each ^ first;
  if (unusual != 0) return LaneLoop<std::remove_const_t<decltype(kPermute)>>::run(rows);
  Row result{};
#pragma GCC unroll 4
  for (int place = 0; place < 32; place += 8) {
    const U32 selector = first >> place;
    const Row& source = *rows.src[(selector & 4) != 0 ? 0 : 1];
    ATTEST_EACH_LANE(lane) result[lane] |= (source[lane] >> (selector & 3) * 8 & 0xFF) << place;
  }
  *rows.dst = result;
}

template <class T>
ATTEST_INLINE T byte_dot_product(T a, T b) {
  const auto product = [&](U32 offset) { return bit_field(a, offset, 8) * bit_field(b, offset, 8); };
  return product(0) + product(8) + product(16) + product(24);
}

ATTEST_INLINE U32 select_bits(U32 mask, U32 if_set, U32 if_clear) { return (mask & if_set) | (~mask & if_clear); }

ATTEST_INLINE U32 truth_table(U32 a, U32 b, U32 c, U32 table) {
  const auto pair = [&](int first) { return select_bits(c, -(table >> (first + 1) & 1), -(table >> first & 1)); };
  return select_bits(a, select_bits(b, pair(6), pair(4)), select_bits(b, pair(2), pair(0)));
}

template <class T>
void add_ordering(VectorAlu& alu, const std::string& type) {
  constexpr uint32_t kTraits = sizeof(T) == 2 ? uint32_t{kKeepsOtherHalf} : 0;
  alu.add("v_min_" + type, [](T a, T b) { return std::min(a, b); });
  alu.add("v_max_" + type, [](T a, T b) { return std::max(a, b); });
  alu.add("v_min3_" + type, [](T a, T b, T c) { return std::min(std::min(a, b), c); }, kTraits);
  alu.add("v_max3_" + type, [](T a, T b, T c) { return std::max(std::max(a, b), c); }, kTraits);
  alu.add(
      "v_med3_" + type, [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); }, kTraits);
}

void add_moves(VectorAlu& alu) {
  alu.add("v_mov_b32", [](U32 a) { return a; });
  alu.add("v_mov_b64", [](U64 a) { return a; });
  alu.alias("v_accvgpr_read_b32", "v_mov_b32");
  alu.alias("v_accvgpr_write_b32", "v_mov_b32");
  alu.alias("v_accvgpr_mov_b32", "v_mov_b32");
  alu.add("v_cndmask_b32", [](U32 a, U32 b, bool second) { return second ? b : a; }).accepting(kSign);
}

void add_sums(VectorAlu& alu) {
  alu.add("v_add_u32", [](U32 a, U32 b) { return a + b; });
  alu.add("v_sub_u32", [](U32 a, U32 b) { return a - b; });
  alu.add("v_subrev_u32", [](U32 a, U32 b) { return b - a; });
  alu.alias("v_add_i32", "v_add_u32");
  alu.alias("v_sub_i32", "v_sub_u32");
  alu.add("v_add_u32 clamp", [](U32 a, U32 b) { return a + std::min(b, ~a); });
  alu.add("v_sub_u32 clamp", [](U32 a, U32 b) { return a - std::min(a, b); });
  alu.add("v_add_i32 clamp", [](I32 a, I32 b) { return saturated<I32>(I64{a} + b); });
  alu.add("v_sub_i32 clamp", [](I32 a, I32 b) { return saturated<I32>(I64{a} - b); });
  alu.add("v_add_co_u32", [](U32 a, U32 b) { return add_with_carry(a, b, false); });
  alu.add("v_sub_co_u32", [](U32 a, U32 b) { return subtract_with_borrow(a, b, false); });
  alu.add("v_subrev_co_u32", [](U32 a, U32 b) { return subtract_with_borrow(b, a, false); });
  alu.add("v_addc_co_u32", [](U32 a, U32 b, bool carry) { return add_with_carry(a, b, carry); });
  alu.add("v_subb_co_u32", [](U32 a, U32 b, bool borrow) { return subtract_with_borrow(a, b, borrow); });
  alu.add("v_subbrev_co_u32", [](U32 a, U32 b, bool borrow) { return subtract_with_borrow(b, a, borrow); });
  alu.add("v_add3_u32", [](U32 a, U32 b, U32 c) { return a + b + c; });
  alu.add("v_xad_u32", [](U32 a, U32 b, U32 c) { return (a ^ b) + c; });
  alu.add("v_sad_u32", [](U32 a, U32 b, U32 c) { return std::max(a, b) - std::min(a, b) + c; });
  alu.add("v_lshl_add_u32", [](U32 a, U32 count, U32 c) { return shift_left(a, count) + c; });
  alu.add("v_add_lshl_u32", [](U32 a, U32 b, U32 count) { return shift_left(a + b, count); });
  alu.add("v_lshl_add_u64", [](U64 a, U32 count, U64 c) { return (a << (count % 8 <= 4 ? count % 8 : 0)) + c; });
}

void add_products(VectorAlu& alu) {
  alu.add("v_mul_lo_u32", [](U32 a, U32 b) { return a * b; });
  alu.add("v_mul_hi_u32", [](U32 a, U32 b) { return high_product(a, b); });
  alu.add("v_mul_hi_i32", [](I32 a, I32 b) { return high_product(a, b); });
  alu.add("v_mul_u32_u24", [](U32 a, U32 b) { return u24(a) * u24(b); });
  alu.add("v_mul_i32_i24", [](U32 a, U32 b) { return i24(a) * i24(b); });
  alu.add("v_mul_hi_u32_u24", [](U32 a, U32 b) { return high_product(u24(a), u24(b)); });
  alu.add("v_mul_hi_i32_i24", [](U32 a, U32 b) { return high_product<I32>(i24(a), i24(b)); });
  alu.add("v_mad_u32_u24", [](U32 a, U32 b, U32 c) { return u24(a) * u24(b) + c; });
  alu.add("v_mad_i32_i24", [](U32 a, U32 b, U32 c) { return i24(a) * i24(b) + c; });
  alu.add("v_mad_u32_u16", [](U16 a, U16 b, U32 c) { return U32{a} * b + c; });
  alu.add("v_mad_i32_i16", [](I16 a, I16 b, U32 c) { return a * b + c; });
  alu.add("v_dot4_u32_u8", [](U32 a, U32 b, U32 c) { return byte_dot_product(a, b) + c; });
  alu.add("v_dot4_i32_i8", [](I32 a, I32 b, U32 c) { return byte_dot_product(a, b) + c; });
  alu.alias("v_dot4c_i32_i8", "v_dot4_i32_i8", kAccumulates);
  alu.add("v_mad_u64_u32", [](U32 a, U32 b, U64 c) {
    const U64 sum = U64{a} * b + c;
    return Flagged<U64>{sum, sum < c};
  });
  alu.add("v_mad_i64_i32", [](I32 a, I32 b, I64 c) {
    const __int128_t sum = __int128_t{I64{a} * b} + c;
    return Flagged<U64>{static_cast<U64>(sum), sum < 0};
  });
}

void add_logic(VectorAlu& alu) {
  alu.add("v_not_b32", [](U32 a) { return ~a; });
  alu.add("v_and_b32", [](U32 a, U32 b) { return a & b; });
  alu.add("v_or_b32", [](U32 a, U32 b) { return a | b; });
  alu.add("v_xor_b32", [](U32 a, U32 b) { return a ^ b; });
  alu.add("v_xnor_b32", [](U32 a, U32 b) { return ~(a ^ b); });
  alu.add("v_or3_b32", [](U32 a, U32 b, U32 c) { return a | b | c; });
  alu.add("v_and_or_b32", [](U32 a, U32 b, U32 c) { return (a & b) | c; });
  alu.add("v_lshl_or_b32", [](U32 a, U32 count, U32 c) { return shift_left(a, count) | c; });
  alu.add("v_bfi_b32", [](U32 mask, U32 a, U32 b) { return select_bits(mask, a, b); });
  alu.add("v_bitop3_b32", [](U32 a, U32 b, U32 c, LaneContext how) { return truth_table(a, b, c, how.immediate); })
      .accepting(kTruthTable);
}

void add_bit_moves(VectorAlu& alu) {
  alu.add("v_lshlrev_b32", [](U32 count, U32 a) { return shift_left(a, count); });
  alu.add("v_lshrrev_b32", [](U32 count, U32 a) { return shift_right(a, count); });
  alu.add("v_ashrrev_i32", [](U32 count, I32 a) { return shift_right(a, count); });
  alu.add("v_lshlrev_b64", [](U32 count, U64 a) { return shift_left(a, count); });
  alu.add("v_lshrrev_b64", [](U32 count, U64 a) { return shift_right(a, count); });
  alu.add("v_ashrrev_i64", [](U32 count, I64 a) { return shift_right(a, count); });
  alu.add("v_bfe_u32", [](U32 a, U32 offset, U32 width) { return bit_field(a, offset, width % 32); });
  alu.add("v_bfe_i32", [](I32 a, U32 offset, U32 width) { return bit_field(a, offset, width % 32); });
  alu.add("v_bfm_b32", [](U32 width, U32 offset) { return bit_mask<U32>(width, offset); });
  alu.add("v_alignbit_b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>((U64{a} << 32 | b) >> n % 32); });
  alu.add("v_alignbyte_b32", [](U32 a, U32 b, U32 n) { return static_cast<U32>((U64{a} << 32 | b) >> n % 4 * 8); });
  alu.add("v_perm_b32", kPermute).lanes = LaneFunction::compiled<permute_rows>();
  alu.add("v_bfrev_b32", [](U32 a) { return reversed_bits(a); });
  alu.add("v_bcnt_u32_b32", [](U32 a, U32 b) { return std::popcount(a) + b; });
  alu.add("v_ffbl_b32", [](U32 a) { return lowest_one(a); });
  alu.add("v_ffbh_u32", [](U32 a) { return leading_zeros(a); });
  alu.add("v_ffbh_i32", [](I32 a) { return leading_sign_bits(a); });
}

void add_16_bit(VectorAlu& alu) {
  alu.add("v_add_u16", [](U16 a, U16 b) -> U16 { return a + b; });
  alu.add("v_sub_u16", [](U16 a, U16 b) -> U16 { return a - b; });
  alu.add("v_subrev_u16", [](U16 a, U16 b) -> U16 { return b - a; });
  alu.add("v_add_u16 clamp", [](U16 a, U16 b) { return saturated<U16>(a + b); });
  alu.add("v_sub_u16 clamp", [](U16 a, U16 b) { return saturated<U16>(a - b); });
  alu.add("v_mul_lo_u16", [](U16 a, U16 b) -> U16 { return U32{a} * b; });
  alu.add("v_mad_legacy_u16", [](U16 a, U16 b, U16 c) -> U16 { return U32{a} * b + c; });
  alu.alias("v_mad_u16", "v_mad_legacy_u16", kKeepsOtherHalf);
  alu.add("v_lshlrev_b16", [](U16 count, U16 a) { return shift_left(a, count); });
  alu.add("v_lshrrev_b16", [](U16 count, U16 a) { return shift_right(a, count); });
  alu.add("v_ashrrev_i16", [](U16 count, I16 a) { return shift_right(a, count); });
  alu.add(
         "v_bitop3_b16",
         [](U16 a, U16 b, U16 c, LaneContext how) -> U16 { return truth_table(a, b, c, how.immediate); },
         kKeepsOtherHalf)
      .accepting(kTruthTable);
  add_ordering<U16>(alu, "u16");
  add_ordering<I16>(alu, "i16");
  for (const std::string name :
       {"add_u16", "sub_u16", "add_u16 clamp", "sub_u16 clamp", "mul_lo_u16", "mad_u16", "lshlrev_b16", "lshrrev_b16",
        "ashrrev_i16", "min_u16", "max_u16", "min_i16", "max_i16"}) {
    alu.packed("v_pk_" + name, "v_" + name);
  }
  alu.packed("v_pk_add_i16", "v_add_u16");
  alu.packed("v_pk_sub_i16", "v_sub_u16");
}

}  // namespace

void add_integer_opcodes(OpcodeTable& table) {
  VectorAlu alu(table);
  add_moves(alu);
  add_sums(alu);
  add_products(alu);
  add_logic(alu);
  add_bit_moves(alu);
  add_ordering<U32>(alu, "u32");
  add_ordering<I32>(alu, "i32");
  add_16_bit(alu);
}

}  // namespace attest::executor
