// Vector conversions between number formats.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

template <int kMantissaBits>
ATTEST_INLINE float from_8_bits(U32 bits, Arch arch) {
  return architecture(arch).has_fnuz() ? Float8<kMantissaBits, true>{bits}.value()
                                       : Float8<kMantissaBits, false>{bits}.value();
}

template <int kMantissaBits>
ATTEST_INLINE U32 to_8_bits(float value, LaneContext how) {
  return architecture(how.arch).has_fnuz() ? Float8<kMantissaBits, true>::nearest(value, how.saturates).bits
                                           : Float8<kMantissaBits, false>::nearest(value, how.saturates).bits;
}

template <int kMantissaBits>
void add_8_bit(VectorAlu& alu, const std::string& type) {
  alu.add("v_cvt_f32_" + type, [](U32 a, LaneContext how) { return from_8_bits<kMantissaBits>(a, how.arch); });
  alu.add("v_cvt_pk_f32_" + type, [](U32 a, LaneContext how) {
    return bits_of(from_8_bits<kMantissaBits>(a, how.arch)) | U64{bits_of(from_8_bits<kMantissaBits>(a >> 8, how.arch))}
                                                                  << 32;
  });
  const auto narrow = [](float a, float b, LaneContext how) -> U16 {
    return to_8_bits<kMantissaBits>(a, how) | to_8_bits<kMantissaBits>(b, how) << 8;
  };
  alu.add("v_cvt_pk_" + type + "_f32", narrow, kKeepsOtherHalf);
}

void add_integers(VectorAlu& alu) {
  alu.add("v_cvt_f32_i32", [](I32 a) { return static_cast<float>(a); });
  alu.add("v_cvt_f32_u32", [](U32 a) { return static_cast<float>(a); });
  alu.add("v_cvt_f64_i32", [](I32 a) { return static_cast<double>(a); });
  alu.add("v_cvt_f64_u32", [](U32 a) { return static_cast<double>(a); });
  alu.add("v_cvt_i32_f32", [](float a) { return to_integer<I32>(a); });
  alu.add("v_cvt_u32_f32", [](float a) { return to_integer<U32>(a); });
  alu.add("v_cvt_i32_f64", [](double a) { return to_integer<I32>(a); });
  alu.add("v_cvt_u32_f64", [](double a) { return to_integer<U32>(a); });
  alu.add("v_cvt_f16_i16", [](I16 a) { return ToHalf{static_cast<float>(a)}; });
  alu.add("v_cvt_f16_u16", [](U16 a) { return ToHalf{static_cast<float>(a)}; });
  alu.add("v_cvt_i16_f16", [](Half a) { return to_integer<I16>(a.value()); });
  alu.add("v_cvt_u16_f16", [](Half a) { return to_integer<U16>(a.value()); });
  // Unlike the others, it rounds to nearest even.
  alu.add("v_cvt_pk_u8_f32", [](float a, U32 byte, U32 rest) {
    const U32 shift = byte % 4 * 8;
    return (rest & ~(0xFFU << shift)) | U32{to_integer<uint8_t>(std::nearbyint(a))} << shift;
  });
  alu.add("v_cvt_f32_ubyte0", [](U32 a, LaneContext how) { return static_cast<float>(a >> how.immediate & 0xFF); });
  for (const int byte : {1, 2, 3}) {
    alu.alias("v_cvt_f32_ubyte" + std::to_string(byte), "v_cvt_f32_ubyte0").parameter = 8 * byte;
  }
}

}  // namespace

void add_conversion_opcodes(OpcodeTable& table) {
  VectorAlu alu(table);
  add_integers(alu);
  alu.add("v_cvt_f32_f64",
          [](double a, LaneContext how) { return flushed_if(how.flushes_fp32, static_cast<float>(a)); });
  alu.add("v_cvt_f64_f32", [](float a, LaneContext how) { return double{flushed_if(how.flushes_fp32, a)}; });
  alu.add("v_cvt_f32_f16", [](Half a) { return a.value(); });
  alu.add("v_cvt_f32_bf16", [](BFloat16 a) { return a.value(); });
  alu.add("v_cvt_f16_f32", [](float a) { return ToHalf{a}; });
  alu.add("v_cvt_pk_f16_f32", [](float a, float b, LaneContext how) {
    return pack(Half::nearest(a, how.saturates), Half::nearest(b, how.saturates));
  });
  alu.add("v_cvt_pkrtz_f16_f32", [](float a, float b) { return pack(Half::toward_zero(a), Half::toward_zero(b)); });
  alu.add("v_cvt_pk_bf16_f32", [](float a, float b) { return pack(BFloat16::nearest(a), BFloat16::nearest(b)); });
  alu.add("v_pack_b32_f16", [](Half a, Half b) { return pack(a, b); });
  add_8_bit<3>(alu, "fp8");
  add_8_bit<2>(alu, "bf8");
}

}  // namespace attest::executor
