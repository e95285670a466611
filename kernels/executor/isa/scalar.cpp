// The scalar ALU. An opcode is a function of its sources; a last `bool&` parameter is SCC.
#include <functional>
#include <utility>

#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {
namespace {

template <class T>
constexpr Type kScalarType = sizeof(T) < 8 ? Type::B32 : (std::is_signed_v<T> ? Type::I64 : Type::B64);

template <class T>
T read_scalar(Wave& wave, const Operand& operand) {
  if constexpr (std::is_reference_v<T>) {
    return wave.scc;
  } else {
    return static_cast<T>(sizeof(T) == 8 ? wave.read64(operand) : wave.read32(operand));
  }
}

// What else an opcode does with its result.
enum class Effect { None, SccIfNonZero };

template <Effect kEffect, class Body, class Call = decltype(&Body::operator())>
struct ScalarStep;

template <Effect kEffect, class Body, class Result, class... Parameters>
struct ScalarStep<kEffect, Body, Result (Body::*)(Parameters...) const> {
  static constexpr int kSources = (int{!std::is_reference_v<Parameters>} + ...);
  static constexpr std::array<Type, kMaxSources> kTypes{kScalarType<Parameters>...};

  static void run(Wave& wave, const Instruction& instruction) {
    const Result result = [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      return Body{}(read_scalar<Parameters>(wave, instruction.src[kPositions])...);
    }(std::index_sequence_for<Parameters...>());
    if constexpr (std::is_same_v<Result, bool>) {
      wave.scc = result;
    } else {
      if (kEffect == Effect::SccIfNonZero) wave.scc = result != 0;
      wave.write(instruction.dst[0], result);
    }
  }
};

class ScalarAlu {
 public:
  explicit ScalarAlu(OpcodeTable& table) : table_(table) {}

  // A `bool` result goes to SCC.
  template <Effect kEffect = Effect::None, class Body>
  void add(std::string_view name, Body /*body*/, uint32_t traits = 0) {
    using Step = ScalarStep<kEffect, Body>;
    const int printed = Step::kSources - ((traits & kAccumulates) != 0 ? 1 : 0);
    add_opcode(table_, name, Unit::Scalar, Handler::same(Step::run), printed).with(traits).types = Step::kTypes;
  }

  // SCC says whether the result is not zero.
  template <class Body>
  void add_tested(std::string_view name, Body body) {
    add<Effect::SccIfNonZero>(name, body);
  }

  // The operation in both widths, and the form that applies it to EXEC and returns the old mask.
  template <class Body>
  void add_logic(const std::string& name, Body /*body*/) {
    add_tested(name + "_b32", [](U32 a, U32 b) { return Body{}(a, b); });
    add_tested(name + "_b64", [](U64 a, U64 b) { return Body{}(a, b); });
    add_save_exec(name, Body{});
  }

  template <class Body>
  void add_save_exec(const std::string& name, Body /*body*/) {
    const auto run = [](Wave& wave, const Instruction& instruction) {
      const LaneMask old = wave.exec();
      const LaneMask lanes = Body{}(wave.read64(instruction.src[0]), old);
      wave.write(instruction.dst[0], old);
      wave.set_exec(lanes);
      wave.scc = lanes != 0;
    };
    add_opcode(table_, name + "_saveexec_b64", Unit::Scalar, Handler::same(run), 1).with(kWritesExec).types = {
        Type::B64};
  }

 private:
  OpcodeTable& table_;
};

U32 carrying(U64 wide, bool& scc) {
  scc = wide >> 32 != 0;
  return static_cast<U32>(wide);
}

I32 overflowing(I64 wide, bool& scc) {
  scc = wide != static_cast<I32>(wide);
  return static_cast<I32>(wide);
}

U32 absolute(U32 value) { return static_cast<I32>(value) < 0 ? -value : value; }

template <int kShift>
void add_shifted_sum(ScalarAlu& alu) {
  alu.add("s_lshl" + std::to_string(kShift) + "_add_u32",
          [](U32 a, U32 b, bool& scc) { return carrying((U64{a} << kShift) + b, scc); });
}

void add_arithmetic(ScalarAlu& alu) {
  alu.add("s_add_u32", [](U32 a, U32 b, bool& scc) { return carrying(U64{a} + b, scc); });
  alu.add("s_sub_u32", [](U32 a, U32 b, bool& scc) { return carrying(U64{a} - b, scc); });
  alu.add("s_addc_u32", [](U32 a, U32 b, bool& scc) { return carrying(U64{a} + b + U64{scc}, scc); });
  alu.add("s_subb_u32", [](U32 a, U32 b, bool& scc) { return carrying(U64{a} - b - U64{scc}, scc); });
  alu.add("s_add_i32", [](I32 a, I32 b, bool& scc) { return overflowing(I64{a} + b, scc); });
  alu.add("s_sub_i32", [](I32 a, I32 b, bool& scc) { return overflowing(I64{a} - b, scc); });
  alu.add("s_addk_i32", [](I16 k, I32 a, bool& scc) { return overflowing(I64{a} + k, scc); }, kAccumulates);
  alu.add("s_mulk_i32", [](I16 k, U32 a) { return a * k; }, kAccumulates);
  alu.add("s_mul_i32", [](U32 a, U32 b) { return a * b; });
  alu.add("s_mul_hi_u32", [](U32 a, U32 b) { return high_product(a, b); });
  alu.add("s_mul_hi_i32", [](I32 a, I32 b) { return high_product(a, b); });
  alu.add_tested("s_abs_i32", [](U32 a) { return absolute(a); });
  alu.add_tested("s_absdiff_i32", [](U32 a, U32 b) { return absolute(a - b); });
  add_shifted_sum<1>(alu);
  add_shifted_sum<2>(alu);
  add_shifted_sum<3>(alu);
  add_shifted_sum<4>(alu);
}

// `K` is the type of the 16-bit constant in the s_cmpk forms.
template <class T, class K>
void add_ordering(ScalarAlu& alu, const std::string& type) {
  alu.add("s_min_" + type, [](T a, T b, bool& scc) {
    scc = a < b;
    return std::min(a, b);
  });
  alu.add("s_max_" + type, [](T a, T b, bool& scc) {
    scc = a >= b;
    return std::max(a, b);
  });
  const auto add_comparison = [&]<class Compare>(const std::string& predicate, Compare /*compare*/) {
    alu.add("s_cmp_" + predicate + "_" + type, [](T a, T b) { return Compare{}(a, b); });
    alu.add("s_cmpk_" + predicate + "_" + type, [](T a, K b) { return Compare{}(a, b); });
  };
  add_comparison("eq", std::equal_to<T>());
  add_comparison("lg", std::not_equal_to<T>());
  add_comparison("lt", std::less<T>());
  add_comparison("le", std::less_equal<T>());
  add_comparison("gt", std::greater<T>());
  add_comparison("ge", std::greater_equal<T>());
}

template <class T>
void add_bit_operations(ScalarAlu& alu) {
  using Signed = std::make_signed_t<T>;
  const std::string bits = std::to_string(kBits<T>);
  alu.add("s_mov_b" + bits, [](T a) { return a; });
  alu.add("s_cselect_b" + bits, [](T a, T b, const bool& scc) { return scc ? a : b; });
  alu.add("s_cmov_b" + bits, [](T a, T old, const bool& scc) { return scc ? a : old; }, kAccumulates);
  alu.add_tested("s_not_b" + bits, [](T a) { return ~a; });
  alu.add_tested("s_lshl_b" + bits, [](T a, U32 count) { return shift_left(a, count); });
  alu.add_tested("s_lshr_b" + bits, [](T a, U32 count) { return shift_right(a, count); });
  alu.add_tested("s_ashr_i" + bits, [](Signed a, U32 count) { return shift_right(a, count); });
  alu.add_tested("s_bfe_u" + bits, [](T a, U32 field) { return bit_field(a, field, field >> 16 & 0x7F); });
  alu.add_tested("s_bfe_i" + bits, [](Signed a, U32 field) { return bit_field(a, field, field >> 16 & 0x7F); });
  alu.add("s_bfm_b" + bits, [](U32 width, U32 offset) { return bit_mask<T>(width, offset); });
  alu.add("s_brev_b" + bits, [](T a) { return reversed_bits(a); });
  alu.add_tested("s_bcnt0_i32_b" + bits, [](T a) { return std::popcount(~a); });
  alu.add_tested("s_bcnt1_i32_b" + bits, [](T a) { return std::popcount(a); });
  alu.add("s_ff0_i32_b" + bits, [](T a) { return lowest_one(~a); });
  alu.add("s_ff1_i32_b" + bits, [](T a) { return lowest_one(a); });
  alu.add("s_flbit_i32_b" + bits, [](T a) { return leading_zeros(a); });
  alu.add("s_bitset0_b" + bits, [](U32 bit, T a) { return a & ~shift_left(T{1}, bit); }, kAccumulates);
  alu.add("s_bitset1_b" + bits, [](U32 bit, T a) { return a | shift_left(T{1}, bit); }, kAccumulates);
  alu.add("s_bitcmp0_b" + bits, [](T a, U32 bit) { return shift_right(a, bit) % 2 == 0; });
  alu.add("s_bitcmp1_b" + bits, [](T a, U32 bit) { return shift_right(a, bit) % 2 == 1; });
}

void add_logic(ScalarAlu& alu) {
  alu.add_logic("s_and", [](auto a, auto b) { return a & b; });
  alu.add_logic("s_or", [](auto a, auto b) { return a | b; });
  alu.add_logic("s_xor", [](auto a, auto b) { return a ^ b; });
  alu.add_logic("s_andn2", [](auto a, auto b) { return a & ~b; });
  alu.add_logic("s_orn2", [](auto a, auto b) { return a | ~b; });
  alu.add_logic("s_nand", [](auto a, auto b) { return ~(a & b); });
  alu.add_logic("s_nor", [](auto a, auto b) { return ~(a | b); });
  alu.add_logic("s_xnor", [](auto a, auto b) { return ~(a ^ b); });
  alu.add_save_exec("s_andn1", [](U64 a, U64 b) { return ~a & b; });
  alu.add_save_exec("s_orn1", [](U64 a, U64 b) { return ~a | b; });
}

}  // namespace

void add_scalar_opcodes(OpcodeTable& table) {
  ScalarAlu alu(table);
  add_arithmetic(alu);
  add_ordering<I32, I16>(alu, "i32");
  add_ordering<U32, U16>(alu, "u32");
  add_bit_operations<U32>(alu);
  add_bit_operations<U64>(alu);
  add_logic(alu);
  alu.add("s_cmp_eq_u64", [](U64 a, U64 b) { return a == b; });
  alu.add("s_cmp_lg_u64", [](U64 a, U64 b) { return a != b; });
  alu.add("s_movk_i32", [](I16 k) { return I32{k}; });
  alu.add("s_cmovk_i32", [](I16 k, I32 old, const bool& scc) { return scc ? k : old; }, kAccumulates);
  alu.add("s_sext_i32_i8", [](I32 a) { return bit_field(a, 0, 8); });
  alu.add("s_sext_i32_i16", [](I16 a) { return I32{a}; });
  alu.add("s_flbit_i32", [](I32 a) { return leading_sign_bits(a); });
  alu.add("s_flbit_i32_i64", [](I64 a) { return leading_sign_bits(a); });
  alu.add("s_pack_ll_b32_b16", [](U32 a, U32 b) { return (a & 0xFFFF) | b << 16; });
  alu.add("s_pack_lh_b32_b16", [](U32 a, U32 b) { return (a & 0xFFFF) | (b & 0xFFFF0000); });
  alu.add("s_pack_hh_b32_b16", [](U32 a, U32 b) { return a >> 16 | (b & 0xFFFF0000); });
}

}  // namespace attest::executor
