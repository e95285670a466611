#include "attest/kernels/executor/isa/matrix_operands.hpp"

namespace attest::executor::matrix {
namespace {

struct Int8 {
  U32 bits;
  ATTEST_INLINE float value() const { return static_cast<float>(bit_field<I32>(bits, 0, 8)); }
};

// fp32, with its mantissa truncated to `kMantissaBits`.
template <int kMantissaBits>
struct Truncated {
  U32 bits;
  ATTEST_INLINE float value() const { return float_of(bits & ~U32{0} << (23 - kMantissaBits)); }
};

// fp6, bf6 and fp4, in which every code is a number.
template <int kExponentBits, int kMantissaBits>
struct AllFinite {
  static constexpr int kSign = kExponentBits + kMantissaBits;
  U32 bits;
  ATTEST_INLINE float value() const {
    using Codes = Magnitude<kMantissaBits, (1 << (kExponentBits - 1)) - 1>;
    return with_sign(Codes::decode(bits % (1 << kSign)), bits << (31 - kSign));
  }
};

// A group is the fewest registers that hold whole elements: one, or three with 6-bit elements.
template <class Element, int kElementBits>
ATTEST_INLINE void unpack_as(const Row* packed, int registers, Factor& factor) {
  constexpr int kGroupRegisters = 32 % kElementBits == 0 ? 1 : 3;
  constexpr int kGroupElements = 32 * kGroupRegisters / kElementBits;
  const int groups = registers / kGroupRegisters;
  factor.count = groups * kGroupElements;
  Row* elements = factor.elements.data();
  for (int group = 0; group < groups; ++group, packed += kGroupRegisters, elements += kGroupElements) {
#pragma GCC unroll 4
    for (int element = 0; element < kGroupElements; ++element) {
      const int index = element * kElementBits / 32;
      const int shift = element * kElementBits % 32;
      const bool straddles = kGroupRegisters > 1 && shift + kElementBits > 32;
      ATTEST_EACH_LANE(lane) {
        const U32 upper = straddles ? packed[index + 1][lane] << (32 - shift) : 0;
        elements[element][lane] = bits_of(Element{packed[index][lane] >> shift | upper}.value());
      }
    }
  }
}

ATTEST_INLINE void unpack(Arch arch, const Row* packed, int registers, Factor& factor) {
  const bool fnuz = architecture(arch).has_fnuz();
  switch (factor.format) {
    case Format::Fp8:
      return fnuz ? unpack_as<Float8<3, true>, 8>(packed, registers, factor)
                  : unpack_as<Float8<3, false>, 8>(packed, registers, factor);
    case Format::Bf8:
      return fnuz ? unpack_as<Float8<2, true>, 8>(packed, registers, factor)
                  : unpack_as<Float8<2, false>, 8>(packed, registers, factor);
    case Format::Fp6:
      return unpack_as<AllFinite<2, 3>, 6>(packed, registers, factor);
    case Format::Bf6:
      return unpack_as<AllFinite<3, 2>, 6>(packed, registers, factor);
    case Format::Fp4:
      return unpack_as<AllFinite<2, 1>, 4>(packed, registers, factor);
    case Format::Int8:
      return unpack_as<Int8, 8>(packed, registers, factor);
    case Format::F16:
      return unpack_as<Half, 16>(packed, registers, factor);
    case Format::BF16:
      return unpack_as<BFloat16, 16>(packed, registers, factor);
    case Format::XF32:
      return unpack_as<Truncated<10>, 32>(packed, registers, factor);
    case Format::F32:
      return unpack_as<Truncated<23>, 32>(packed, registers, factor);
  }
}

}  // namespace

constexpr PerLevel<Arch, const Row*, int, Factor&> kUnpack =
    PerLevel<Arch, const Row*, int, Factor&>::compiled<unpack>();

}  // namespace attest::executor::matrix
