#include "attest/reference/number_format.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "attest/reference/support/clones.hpp"

namespace attest {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor bytes are little-endian");

struct TypeInfo {
  std::string_view name;
  int size;
  std::optional<FloatFormat> format;
  int64_t lowest = 0;  // integer types
  int64_t highest = 0;
};

constexpr auto kTypes = std::to_array<TypeInfo>({
    {"float", 4, FloatFormat{8, 23, 127, Specials::Ieee}},
    {"half", 2, FloatFormat{5, 10, 15, Specials::Ieee}},
    {"bfloat16", 2, FloatFormat{8, 7, 127, Specials::Ieee}},
    {"double", 8, FloatFormat{11, 52, 1023, Specials::Ieee}},
    {"fp8_e4m3", 1, FloatFormat{4, 3, 7, Specials::NanOnly}},
    {"fp8_e5m2", 1, FloatFormat{5, 2, 15, Specials::Ieee}},
    {"fp8_e4m3_fnuz", 1, FloatFormat{4, 3, 8, Specials::Fnuz}},
    {"fp8_e5m2_fnuz", 1, FloatFormat{5, 2, 16, Specials::Fnuz}},
    {"uint8", 1, {}, 0, UINT8_MAX},
    {"int8", 1, {}, INT8_MIN, INT8_MAX},
    {"int32", 4, {}, INT32_MIN, INT32_MAX},
    {"int64", 8, {}, INT64_MIN, INT64_MAX},
    {"boolean", 1, {}, 0, 1},
    {"fp6_e2m3", 1, FloatFormat{2, 3, 1, Specials::None}},
    {"fp6_e3m2", 1, FloatFormat{3, 2, 3, Specials::None}},
    {"fp4_e2m1", 1, FloatFormat{2, 1, 1, Specials::None}},
    {"fp8_e8m0", 1},
});
static_assert(kTypes.size() == kDataTypeCount);

constexpr int kE8M0Bias = 127;
constexpr uint64_t kNanByte = 0xFF;

constexpr const TypeInfo& info_of(DataType type) { return kTypes[static_cast<size_t>(type)]; }

constexpr uint64_t sign_bit(const FloatFormat& format) {
  return uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
}

// The bits of the largest finite number. The next code is the infinity or the NaN, if the format has one there.
constexpr uint64_t largest_code(const FloatFormat& format) {
  switch (format.specials) {
    case Specials::Ieee:
      return sign_bit(format) - (uint64_t{1} << format.mantissa_bits) - 1;
    case Specials::NanOnly:
      return sign_bit(format) - 2;
    case Specials::Fnuz:
    case Specials::None:
      break;
  }
  return sign_bit(format) - 1;
}

constexpr uint64_t nan_code(const FloatFormat& format) {
  if (format.specials == Specials::None) return kNanByte;
  return format.specials == Specials::Fnuz ? sign_bit(format) : sign_bit(format) - 1;
}

constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// These two serve the formats narrower than double. They are inlined so that a constant format folds away.
[[gnu::always_inline]] inline double decode_narrow(const FloatFormat& format, uint64_t bits) {
  const uint64_t code = bits & (sign_bit(format) - 1);
  const double sign = (bits & sign_bit(format)) != 0 ? -1 : 1;
  if (format.specials == Specials::Ieee && code == largest_code(format) + 1) return sign * HUGE_VAL;
  const bool has_stray_bits = format.specials == Specials::None && bits >= 2 * sign_bit(format);
  if (code > largest_code(format) || bits == nan_code(format) || has_stray_bits)
    return std::numeric_limits<double>::quiet_NaN();
  const int exponent = std::max(static_cast<int>(code >> format.mantissa_bits), 1);
  const auto significand = static_cast<int64_t>(code - (static_cast<uint64_t>(exponent - 1) << format.mantissa_bits));
  return sign * static_cast<double>(significand) * power_of_two(exponent - format.bias - format.mantissa_bits);
}

[[gnu::always_inline]] inline uint64_t encode_narrow(const FloatFormat& format, double value, Rounding rounding) {
  if (std::isnan(value)) return nan_code(format);
  const auto bits = std::bit_cast<uint64_t>(value);
  const int exponent = static_cast<int>((bits >> 52) & 0x7FF) - 1023;
  const int above_subnormal = exponent - (1 - format.bias);
  const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | (uint64_t{1} << 52);
  const int dropped = std::min(52 - format.mantissa_bits + std::max(-above_subnormal, 0), 62);

  uint64_t increment = 0;
  if (rounding != Rounding::TowardZero) increment = uint64_t{1} << (dropped - 1);
  if (rounding == Rounding::NearestEven) increment += ((significand >> dropped) & 1) - 1;
  // The hidden bit, and a carry out of the mantissa, both step the exponent field.
  uint64_t code = (static_cast<uint64_t>(std::max(above_subnormal, 0)) << format.mantissa_bits) +
                  ((significand + increment) >> dropped);

  if (code > largest_code(format)) {
    const bool saturates = sign_bit(format) <= 0x80 || (rounding == Rounding::TowardZero && !std::isinf(value));
    code = largest_code(format) + (saturates ? 0 : 1);
  }
  if (code == 0 && format.specials == Specials::Fnuz) return 0;
  return code | ((bits >> 63) * sign_bit(format));
}

uint64_t encode_integer(const TypeInfo& info, double value) {
  int64_t whole = 0;
  if (value >= static_cast<double>(info.highest)) {
    whole = info.highest;
  } else if (value <= static_cast<double>(info.lowest)) {
    whole = info.lowest;
  } else if (!std::isnan(value)) {
    whole = static_cast<int64_t>(value);
  }
  return static_cast<uint64_t>(whole) & (~uint64_t{0} >> (64 - 8 * info.size));
}

uint64_t encode_power_of_two(double value) {
  if (!(value >= 0)) return kNanByte;
  const double limited = std::clamp(value, power_of_two(-kE8M0Bias), power_of_two(kE8M0Bias));
  const int below = std::ilogb(limited);
  return below + kE8M0Bias + (limited >= 1.5 * power_of_two(below) ? 1 : 0);
}

// Caches hold hundreds of millions of these.
const std::array<double, 256>& values_of_bytes(DataType type) {
  static const auto kValues = [] {
    std::array<std::array<double, 256>, kDataTypeCount> values{};
    for (int each = 0; each < kDataTypeCount; ++each) {
      for (uint64_t bits = 0; bits < 256; ++bits) values[each][bits] = decode(static_cast<DataType>(each), bits);
    }
    return values;
  }();
  return kValues[static_cast<size_t>(type)];
}

template <class Bits, class Decode>
[[gnu::always_inline]] inline void decode_each(const std::byte* __restrict bytes, std::span<double> values,
                                               Decode decode_one) {
  for (size_t index = 0; index < values.size(); ++index) {
    Bits bits;
    std::memcpy(&bits, bytes + index * sizeof bits, sizeof bits);
    values[index] = decode_one(bits);
  }
}

template <class Bits, class Encode>
[[gnu::always_inline]] inline void encode_each(std::span<const double> values, std::byte* __restrict bytes,
                                               Encode encode_one) {
  for (size_t index = 0; index < values.size(); ++index) {
    const auto bits = static_cast<Bits>(encode_one(values[index]));
    std::memcpy(bytes + index * sizeof bits, &bits, sizeof bits);
  }
}

constexpr FloatFormat kHalf = *info_of(DataType::Half).format;
constexpr FloatFormat kBFloat16 = *info_of(DataType::BFloat16).format;
constexpr FloatFormat kFloat = *info_of(DataType::Float).format;

ATTEST_CLONED void decode_all(DataType type, const std::byte* bytes, std::span<double> values) {
  const auto general = [type](uint64_t bits) { return decode(type, bits); };
  switch (type) {
    case DataType::Float:
      return decode_each<float>(bytes, values, [](float value) { return value; });
    case DataType::BFloat16:
      return decode_each<uint16_t>(bytes, values, [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    case DataType::Half:
      return decode_each<uint16_t>(bytes, values, [](uint64_t bits) { return decode_narrow(kHalf, bits); });
    case DataType::Int32:
      return decode_each<uint32_t>(bytes, values, general);
    case DataType::Double:
    case DataType::Int64:
      return decode_each<uint64_t>(bytes, values, general);
    default:
      return decode_each<uint8_t>(bytes, values,
                                  [&table = values_of_bytes(type)](uint8_t bits) { return table[bits]; });
  }
}

ATTEST_CLONED void encode_all(DataType type, std::span<const double> values, std::byte* bytes) {
  const auto general = [type](double value) { return encode(type, value); };
  switch (type) {
    case DataType::BFloat16:
      return encode_each<uint16_t>(values, bytes,
                                   [](double value) { return encode_narrow(kBFloat16, value, Rounding::NearestEven); });
    case DataType::Half:
      return encode_each<uint16_t>(values, bytes,
                                   [](double value) { return encode_narrow(kHalf, value, Rounding::NearestEven); });
    case DataType::Float:
      return encode_each<uint32_t>(values, bytes,
                                   [](double value) { return encode_narrow(kFloat, value, Rounding::NearestEven); });
    case DataType::Int32:
      return encode_each<uint32_t>(values, bytes, general);
    case DataType::Double:
    case DataType::Int64:
      return encode_each<uint64_t>(values, bytes, general);
    default:
      if (!is_float(type)) return encode_each<uint8_t>(values, bytes, general);
      return encode_each<uint8_t>(values, bytes, [format = format_of(type)](double value) {
        return encode_narrow(format, value, Rounding::NearestEven);
      });
  }
}

}  // namespace

double FloatFormat::unit_roundoff() const { return power_of_two(-mantissa_bits - 1); }
double FloatFormat::smallest_normal() const { return power_of_two(1 - bias); }
double FloatFormat::smallest_subnormal() const { return std::ldexp(1.0, 1 - bias - mantissa_bits); }
double FloatFormat::largest() const {
  return mantissa_bits == 52 ? std::numeric_limits<double>::max() : decode_narrow(*this, largest_code(*this));
}

std::string_view name_of(DataType type) { return info_of(type).name; }

std::string_view name_of(Rounding rounding) {
  constexpr auto kNames = std::to_array<std::string_view>({"nearest-even", "nearest-away", "toward-zero"});
  return kNames.at(static_cast<size_t>(rounding));
}

std::optional<DataType> data_type_named(std::string_view name) {
  for (size_t index = 0; index < kTypes.size(); ++index) {
    if (kTypes[index].name == name) return static_cast<DataType>(index);
  }
  return std::nullopt;
}

int size_of(DataType type) { return info_of(type).size; }
bool is_float(DataType type) { return info_of(type).format.has_value(); }
bool is_fp8(DataType type) { return is_float(type) && sign_bit(format_of(type)) == 0x80; }
bool is_quantised(DataType type) { return type == DataType::Int8 || (is_float(type) && size_of(type) == 1); }
double largest_of(DataType type) {
  return is_float(type) ? format_of(type).largest() : decode(type, encode(type, HUGE_VAL));
}
const FloatFormat& format_of(DataType type) { return info_of(type).format.value(); }

double decode(DataType type, uint64_t bits) {
  const TypeInfo& info = info_of(type);
  if (type == DataType::Double) return std::bit_cast<double>(bits);
  if (info.format) return decode_narrow(*info.format, bits);
  if (type == DataType::E8M0) return bits == kNanByte ? NAN : power_of_two(static_cast<int>(bits) - kE8M0Bias);
  if (info.lowest == 0) return static_cast<double>(bits);
  const int unused = 64 - 8 * info.size;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

uint64_t encode(DataType type, double value, Rounding rounding) {
  const TypeInfo& info = info_of(type);
  if (type == DataType::Double) return std::bit_cast<uint64_t>(value);
  if (type == DataType::E8M0) return encode_power_of_two(value);
  return info.format ? encode_narrow(*info.format, value, rounding) : encode_integer(info, value);
}

void decode_run(DataType type, const std::byte* bytes, std::span<double> values) { decode_all(type, bytes, values); }
void encode_run(DataType type, std::span<const double> values, std::byte* bytes) { encode_all(type, values, bytes); }

}  // namespace attest
