// gfx950's conversions to and from fp8, bf8 and fp4 with a scale. Widening multiplies by it, and narrowing divides.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

// The bits of OPSEL that an opcode has.
enum Selection : U32 { kSourceWord = 0b0001, kSourceByte = 0b0011, kResultWord = 0b1000, kResultByte = 0b1100 };

// It has no infinity and no NaN, and always saturates.
struct E2M1 {
  uint32_t bits;  // the upper 28 are ignored

  ATTEST_INLINE static E2M1 nearest(float value, bool /*saturates*/) {
    return {std::min(Magnitude<1, 1>::encode(bits_of(value) & ~kSignBit), 7U) | (bits_of(value) >> 28 & 8)};
  }
  ATTEST_INLINE float value() const { return with_sign(Magnitude<1, 1>::decode(bits & 7), bits << 28); }
};

template <class Narrow>
constexpr int kWidth = std::is_same_v<Narrow, E2M1> ? 4 : 8;

// Only the exponent of the operand counts, as an E8M0 number: 0 is 2^-127, and 255 is NaN.
ATTEST_INLINE float scale_of(U32 operand) {
  const U32 exponent = operand & kInfinityBits;
  return exponent == kInfinityBits ? kNan<float> : float_of(std::max(exponent, bits_of(0x1p-127F)));
}

// Exact unless it overflows.
template <class Narrow>
ATTEST_INLINE float widened(U32 bits, U32 scale) {
  return canonical(Narrow{bits}.value() * scale_of(scale));
}

// A product that overflows even fp32 must saturate like any other, so the scale stops where every product overflows
// fp16.
template <class Narrow>
ATTEST_INLINE Half widened_to_half(U32 bits, U32 scale, LaneContext how) {
  return Half::nearest(Narrow{bits}.value() * std::min(scale_of(scale), 0x1p64F), how.saturates);
}

template <class Narrow>
ATTEST_INLINE Flagged<U32> narrowed(float a, float b, U32 scale, LaneContext how) {
  const float low = a / scale_of(scale);
  const float high = b / scale_of(scale);
  return {Narrow::nearest(low, how.saturates).bits | Narrow::nearest(high, how.saturates).bits << kWidth<Narrow>,
          std::isunordered(low, high)};
}

template <class Body>
Opcode& add_scaled(VectorAlu& alu, const std::string& name, U32 selection, Body body) {
  Opcode& opcode = alu.add("v_cvt_scalef32_" + name, body, kSelectsParts | kKeepsDenormals);
  opcode.modifiers = (opcode.modifiers & kSign) | kOpSel;
  opcode.parameter = selection;
  return opcode;
}

template <class Narrow>
void add_widening_pairs(VectorAlu& alu, const std::string& type, Selection source) {
  add_scaled(alu, "pk_f32_" + type, source, [](U32 a, U32 scale) {
    return bits_of(widened<Narrow>(a, scale)) | U64{bits_of(widened<Narrow>(a >> kWidth<Narrow>, scale))} << 32;
  });
  add_scaled(alu, "pk_f16_" + type, source, [](U32 a, U32 scale, LaneContext how) {
    return pack(widened_to_half<Narrow>(a, scale, how), widened_to_half<Narrow>(a >> kWidth<Narrow>, scale, how));
  });
  add_scaled(alu, "pk_bf16_" + type, source, [](U32 a, U32 scale) {
    return pack(BFloat16::nearest(widened<Narrow>(a, scale)),
                BFloat16::nearest(widened<Narrow>(a >> kWidth<Narrow>, scale)));
  });
}

template <class Narrow>
void add_narrowing_pairs(VectorAlu& alu, const std::string& type, Selection result, U32 traits) {
  add_scaled(alu, "pk_" + type + "_f32", result, [](float a, float b, U32 scale, LaneContext how) {
    return narrowed<Narrow>(flushed_if(how.flushes_fp32, a), flushed_if(how.flushes_fp32, b), scale, how);
  }).with(traits);
  const auto add_from = [&]<class Wide>(const std::string& wide, Wide /*format*/) {
    const auto body = [](U32 a, U32 scale, LaneContext how) {
      return narrowed<Narrow>(Wide{a}.value(), Wide{a >> 16}.value(), scale, how);
    };
    add_scaled(alu, "pk_" + type + wide, result, body).with(traits).types[0] = kTypeOf<Wide>;
  };
  add_from("_f16", Half{});
  add_from("_bf16", BFloat16{});
}

template <class Narrow>
void add_8_bit(VectorAlu& alu, const std::string& type) {
  add_scaled(alu, "f32_" + type, kSourceByte, [](U32 a, U32 scale) { return widened<Narrow>(a, scale); });
  add_scaled(alu, "f16_" + type, kSourceByte | kResultWord,
             [](U32 a, U32 scale, LaneContext how) { return widened_to_half<Narrow>(a, scale, how); });
  add_widening_pairs<Narrow>(alu, type, kSourceWord);
  add_narrowing_pairs<Narrow>(alu, type, kResultWord, 0);
}

}  // namespace

void add_scaled_conversion_opcodes(OpcodeTable& table) {
  VectorAlu alu(table);
  add_8_bit<Float8<3, false>>(alu, "fp8");
  add_8_bit<Float8<2, false>>(alu, "bf8");
  add_widening_pairs<E2M1>(alu, "fp4", kSourceByte);
  add_narrowing_pairs<E2M1>(alu, "fp4", kResultByte, kFlagsNan);
}

}  // namespace attest::executor
