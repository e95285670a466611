#include "attest/reference/number_format.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

using enum DataType;

TEST(NumberFormat, Rule15Fp8Encodings) {
  EXPECT_EQ(decode(Fp8E4M3, 0x38), 1.0);
  EXPECT_EQ(decode(Fp8E4M3Fnuz, 0x38), 0.5);
  EXPECT_EQ(format_of(Fp8E4M3).largest(), 448);
  EXPECT_EQ(format_of(Fp8E4M3Fnuz).largest(), 240);
  EXPECT_EQ(format_of(Fp8E5M2).largest(), 57344);
  EXPECT_EQ(format_of(Fp8E5M2Fnuz).largest(), 57344);
  EXPECT_TRUE(std::isnan(decode(Fp8E4M3, 0x7F)));
  EXPECT_TRUE(std::isnan(decode(Fp8E4M3, 0xFF)));
  EXPECT_TRUE(std::isnan(decode(Fp8E5M2Fnuz, 0x80)));
  EXPECT_EQ(decode(Fp8E5M2, 0xFC), -HUGE_VAL);
  EXPECT_EQ(encode(Fp8E4M3Fnuz, -0.0), 0U);
}

TEST(NumberFormat, Rule14Fp8SaturatesAndWiderFormatsOverflow) {
  EXPECT_EQ(round_to(Fp8E4M3, 1e6), 448);
  EXPECT_EQ(round_to(Fp8E5M2, -HUGE_VAL), -57344);
  EXPECT_EQ(round_to(Half, 65519), 65504);
  EXPECT_EQ(round_to(Half, 65520), HUGE_VAL);
  EXPECT_EQ(round_to(Half, 1e9, Rounding::TowardZero), 65504);
}

TEST(NumberFormat, EveryNarrowCodeRoundTripsAndTiesGoWhereTheModeSays) {
  for (const DataType type : {Half, BFloat16, Fp8E4M3, Fp8E5M2, Fp8E4M3Fnuz, Fp8E5M2Fnuz}) {
    SCOPED_TRACE(name_of(type));
    for (uint64_t code = 0; decode(type, code) < format_of(type).largest(); ++code) {
      const double middle = (decode(type, code) + decode(type, code + 1)) / 2;
      ASSERT_EQ(encode(type, decode(type, code)), code);
      ASSERT_EQ(encode(type, middle), code + code % 2);
      ASSERT_EQ(encode(type, middle, Rounding::NearestAway), code + 1);
      ASSERT_EQ(encode(type, std::nextafter(middle, 0), Rounding::NearestAway), code);
      ASSERT_EQ(encode(type, std::nextafter(decode(type, code + 1), 0), Rounding::TowardZero), code);
    }
  }
}

TEST(NumberFormat, FloatMatchesTheHostsConversion) {
  Random random(1);
  for (int draw = 0; draw < 100000; ++draw) {
    const double value = std::ldexp(random.unit() - 0.5, static_cast<int>(random.between(-160, 128)));
    ASSERT_EQ(encode(Float, value), std::bit_cast<uint32_t>(static_cast<float>(value))) << value;
  }
}

TEST(NumberFormat, RunsMatchSingleElements) {
  const std::array<double, 5> values{0.3, -1e-6, 70000, -3, 0};
  for (const DataType type : {Float, Half, BFloat16, Double, Fp8E4M3, UInt8, Int8, Int32, Int64}) {
    std::array<std::byte, 40> bytes{};
    std::array<double, 5> decoded{};
    encode_run(type, values, bytes.data());
    decode_run(type, bytes.data(), decoded);
    for (size_t index = 0; index < values.size(); ++index) EXPECT_EQ(decoded[index], round_to(type, values[index]));
  }
  EXPECT_EQ(round_to(Int8, -300), -128);
  EXPECT_EQ(round_to(UInt8, 255.9), 255);
}

}  // namespace
}  // namespace attest
