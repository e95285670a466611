// Element types, each described once as data, and exact conversions between their bits and double.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace attest {

enum class DataType {
  Float,
  Half,
  BFloat16,
  Double,
  Fp8E4M3,
  Fp8E5M2,
  Fp8E4M3Fnuz,
  Fp8E5M2Fnuz,
  UInt8,
  Int8,
  Int32,
  Int64,
  Boolean,
  // Each takes a byte, of which the unused high bits must be 0 (rule 35).
  Fp6E2M3,
  Fp6E3M2,
  Fp4E2M1,
  E8M0,  // a power of two with no sign, for descales
};
inline constexpr int kDataTypeCount = static_cast<int>(DataType::E8M0) + 1;

enum class Rounding { NearestEven, NearestAway, TowardZero };

// Which bit patterns are not numbers (rule 15).
enum class Specials {
  Ieee,     // the top exponent holds infinities and NaNs
  NanOnly,  // only all-ones is NaN; no infinity
  Fnuz,     // the pattern of -0 is the sole NaN; no infinity
  None,     // every pattern is a number
};

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  double unit_roundoff() const;  // 2^-(mantissa_bits + 1)
  double smallest_normal() const;
  double smallest_subnormal() const;
  double largest() const;
};

std::string_view name_of(DataType type);  // as hipDNN spells it
std::string_view name_of(Rounding rounding);
std::optional<DataType> data_type_named(std::string_view name);
int size_of(DataType type);
bool is_float(DataType type);  // with a sign, an exponent and a mantissa
bool is_fp8(DataType type);
bool is_quantised(DataType type);  // int8, or a floating type of up to 8 bits
double largest_of(DataType type);
const FloatFormat& format_of(DataType type);  // floating types only

double decode(DataType type, uint64_t bits);
// On overflow types of a byte saturate (rule 14); the wider formats follow IEEE 754. Integers truncate and clamp.
uint64_t encode(DataType type, double value, Rounding rounding = Rounding::NearestEven);
inline double round_to(DataType type, double value, Rounding rounding = Rounding::NearestEven) {
  return decode(type, encode(type, value, rounding));
}

// The same for a packed little-endian run of elements; encoding rounds to nearest even.
void decode_run(DataType type, const std::byte* bytes, std::span<double> values);
void encode_run(DataType type, std::span<const double> values, std::byte* bytes);

}  // namespace attest
