// MFMA: D = A B + C on square tiles of side N, spread over the wave.
//
// Lane l holds row l % N of A and column l % N of B, for the (l / N)th run of k. Of C and D it holds column l % N.
// Unpacking each lane's elements into rows therefore leaves B's columns side by side, and nothing is transposed.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

constexpr int kMaxElements = 32;  // of A or B in one lane
constexpr int kStrip = 16;        // columns in one host vector, or in as many as it takes
using Strip = float __attribute__((vector_size(4 * kStrip), may_alias));

enum class Format : uint8_t { Fp8, Bf8, Int8, F16, BF16, F32 };  // the first two as cbsz and blgp number them

// Which row of the result each register holds in each lane.
constexpr int matrix_row(int side, int index, int lane) {
  return index / 4 * (4 * kLanes / side) + lane / side * 4 + index % 4;
}
constexpr int fp64_matrix_row(int index, int lane) { return index / 2 * 4 + lane / 16; }

struct Int8 {
  U32 bits;
  ATTEST_INLINE float value() const { return static_cast<float>(bit_field<I32>(bits, 0, 8)); }
};

template <class Element, int kElementBits>
ATTEST_INLINE void unpack_as(const Row* packed, int registers, Row* elements) {
  constexpr int kPerRegister = 32 / kElementBits;
  for (int index = 0; index < registers; ++index, elements += kPerRegister) {
#pragma GCC unroll 4
    for (int element = 0; element < kPerRegister; ++element) {
      ATTEST_EACH_LANE(lane) {
        elements[element][lane] = bits_of(Element{packed[index][lane] >> element * kElementBits}.value());
      }
    }
  }
}

ATTEST_INLINE void unpack(Format format, Arch arch, const Row* packed, int registers, Row* elements) {
  const bool fnuz = architecture(arch).has_fnuz();
  switch (format) {
    case Format::Fp8:
      return fnuz ? unpack_as<Float8<3, true>, 8>(packed, registers, elements)
                  : unpack_as<Float8<3, false>, 8>(packed, registers, elements);
    case Format::Bf8:
      return fnuz ? unpack_as<Float8<2, true>, 8>(packed, registers, elements)
                  : unpack_as<Float8<2, false>, 8>(packed, registers, elements);
    case Format::Int8:
      return unpack_as<Int8, 8>(packed, registers, elements);
    case Format::F16:
      return unpack_as<Half, 16>(packed, registers, elements);
    case Format::BF16:
      return unpack_as<BFloat16, 16>(packed, registers, elements);
    case Format::F32:
      elements[0] = packed[0];
  }
}

ATTEST_INLINE void add_product(Strip& sum, float a, const Strip& b) {
#if __has_builtin(__builtin_elementwise_fma)
  sum = __builtin_elementwise_fma(a - Strip{}, b, sum);
#else
#pragma omp simd
  for (int i = 0; i < kStrip; ++i) sum[i] = std::fma(a, b[i], sum[i]);
#endif
}

// Where the sum of products meets C.
enum class Accumulation {
  Once,      // narrow floats: hardware keeps a wide sum, so one rounding into C is the closest cheap model
  EachStep,  // fp32: a chain of fused multiply-adds
  Integer,   // sums of 8-bit products are exact in fp32
};

struct Tiles {
  const Row* a;
  const Row* b;
  const Row* c;
  Row* d;
  int elements;
};

ATTEST_INLINE const Strip& strip(const Row& row, int lane) { return *reinterpret_cast<const Strip*>(&row[lane]); }

// Four registers of D, in sixteen lanes: four consecutive rows of the tile.
template <int kSide, Accumulation kHow>
ATTEST_INLINE void multiply_block(const Tiles& tiles, int first_register, int first_lane) {
  const int first_row = matrix_row(kSide, first_register, first_lane);
  Strip sums[4] = {};
  if (kHow == Accumulation::EachStep) {
    for (int i = 0; i < 4; ++i) sums[i] = strip(tiles.c[first_register + i], first_lane);
  }
  for (int element = 0; element < tiles.elements; ++element) {
#pragma GCC unroll 4
    for (int run = 0; run < kLanes; run += kSide) {
      const Strip& b = strip(tiles.b[element], run + first_lane % kSide);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) add_product(sums[i], float_of(tiles.a[element][run + first_row + i]), b);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Row& c = tiles.c[first_register + i];
    U32* d = &tiles.d[first_register + i][first_lane];
    if (kHow == Accumulation::Integer) {
      for (int lane = 0; lane < kStrip; ++lane) d[lane] = c[first_lane + lane] + static_cast<I32>(sums[i][lane]);
    } else {
      const Strip sum = kHow == Accumulation::Once ? sums[i] + strip(c, first_lane) : sums[i];
      *reinterpret_cast<Strip*>(d) =
          sum == sum ? sum : kNan<float> - Strip{};  // NOLINT(misc-redundant-expression): NaN test
    }
  }
}

template <int kSide, Accumulation kHow>
ATTEST_INLINE void multiply(const Tiles& shared) {
  const Tiles tiles = shared;
  for (int first_register = 0; first_register < kSide * kSide / kLanes; first_register += 4) {
    for (int first_lane = 0; first_lane < kLanes; first_lane += kStrip) {
      multiply_block<kSide, kHow>(tiles, first_register, first_lane);
    }
  }
}

// C in `spare` if it is a constant, or if D overlaps it in part.
ATTEST_INLINE const Row* read_addend(Wave& wave, const Instruction& instruction, int dwords, Row* spare) {
  const Operand& c = instruction.src[2];
  const Operand& d = instruction.dst[0];
  if (c.is_vector() && (c.index == d.index || !c.overlaps(d))) return wave.rows(c);
  for (int row = 0; row < d.count; ++row) {
    if (c.is_vector()) {
      spare[row] = wave.rows(c)[row];
    } else {
      splat(spare[row], wave.words(c)[row % dwords]);
    }
  }
  return spare;
}

constexpr int elements_per_register(Format format) {
  return format == Format::F32 ? 1 : (format >= Format::F16 ? 2 : 4);
}

// The opcode's parameter holds the formats of A and B. EXEC has no effect.
template <int kSide, Accumulation kHow>
ATTEST_INLINE void run_matrix(Wave& wave, const Instruction& instruction) {
  static constexpr auto kUnpack = PerLevel<Format, Arch, const Row*, int, Row*>::compiled<unpack>();
  static constexpr auto kMultiply = PerLevel<const Tiles&>::compiled<multiply<kSide, kHow>>();
  std::array<std::array<Row, kMaxElements>, 2> elements;
  std::array<Row, kSide * kSide / kLanes> spare;
  int count = 0;
  for (int side = 0; side < 2; ++side) {
    const Operand& source = instruction.src[side];
    if (instruction.matrix_format[side] > 1) stop_unmodelled("fp6 and fp4 matrices");
    if (!source.is_vector()) stop_unmodelled("a constant matrix factor");
    const auto format =
        static_cast<Format>((instruction.immediate >> 8 * side & 0xFF) + instruction.matrix_format[side]);
    kUnpack[wave.level](format, wave.arch, wave.rows(source), source.count, elements[side].data());
    count = source.count * elements_per_register(format);
  }
  const KeepDenormals mode(wave.flushes_fp32 && kHow == Accumulation::Once);
  kMultiply[wave.level]({elements[0].data(), elements[1].data(), read_addend(wave, instruction, 1, spare.data()),
                         wave.rows(instruction.dst[0]), count});
}

using Doubles = std::array<double, kLanes>;

ATTEST_INLINE Doubles read_doubles(const Row* pair) {
  const LaneRows rows{.src = {pair}};
  Doubles values;
  ATTEST_EACH_LANE(lane) values[lane] = read_lane<double, 0>(rows, lane);
  return values;
}

ATTEST_INLINE void multiply_fp64(const Tiles& tiles) {
  constexpr int kSide = 16;
  const Doubles a = read_doubles(tiles.a);
  const Doubles b = read_doubles(tiles.b);
  for (int pair = 0; pair < 4; ++pair) {
    Doubles sums = read_doubles(tiles.c + 2 * pair);
    for (int first = 0; first < kLanes; first += kSide) {
      for (int run = 0; run < kLanes; run += kSide) {
        const double factor = a[run + fp64_matrix_row(2 * pair, first)];
#pragma omp simd
        for (int column = 0; column < kSide; ++column) {
          sums[first + column] = std::fma(factor, b[run + column], sums[first + column]);
        }
      }
    }
    const LaneRows rows{.dst = tiles.d + 2 * pair};
    ATTEST_EACH_LANE(lane) write_lane(rows, lane, sums[lane]);
  }
}

void run_fp64_matrix(Wave& wave, const Instruction& instruction) {
  static constexpr auto kMultiply = PerLevel<const Tiles&>::compiled<multiply_fp64>();
  if (!instruction.src[0].is_vector() || !instruction.src[1].is_vector()) stop_unmodelled("a constant matrix factor");
  std::array<Row, 8> spare;
  const KeepDenormals mode(wave.flushes_fp32);
  kMultiply[wave.level]({wave.rows(instruction.src[0]), wave.rows(instruction.src[1]),
                         read_addend(wave, instruction, 2, spare.data()), wave.rows(instruction.dst[0]), 1});
}

// `depth` is K of the 32 x 32 form; that of the 16 x 16 form is twice as large.
template <Accumulation kHow>
void add_both_sizes(OpcodeTable& table, int depth, const std::string& inputs, Format a, Format b,
                    uint32_t modifiers = 0) {
  const std::string prefix = kHow == Accumulation::Integer ? "v_mfma_i32_" : "v_mfma_f32_";
  const uint32_t formats = static_cast<uint32_t>(a) | static_cast<uint32_t>(b) << 8;
  add_opcode(table, prefix + "32x32x" + std::to_string(depth) + "_" + inputs, Unit::Matrix,
             Handler::compiled<run_matrix<32, kHow>>(), 3, modifiers, formats);
  add_opcode(table, prefix + "16x16x" + std::to_string(2 * depth) + "_" + inputs, Unit::Matrix,
             Handler::compiled<run_matrix<16, kHow>>(), 3, modifiers, formats);
}

}  // namespace

void add_matrix_opcodes(OpcodeTable& table) {
  using enum Accumulation;
  for (const int depth : {8, 16}) {
    add_both_sizes<Once>(table, depth, "f16", Format::F16, Format::F16);
    add_both_sizes<Once>(table, depth, "bf16", Format::BF16, Format::BF16);
    add_both_sizes<Integer>(table, 2 * depth, "i8", Format::Int8, Format::Int8);
  }
  add_both_sizes<Once>(table, 16, "fp8_fp8", Format::Fp8, Format::Fp8);
  add_both_sizes<Once>(table, 16, "fp8_bf8", Format::Fp8, Format::Bf8);
  add_both_sizes<Once>(table, 16, "bf8_fp8", Format::Bf8, Format::Fp8);
  add_both_sizes<Once>(table, 16, "bf8_bf8", Format::Bf8, Format::Bf8);
  add_both_sizes<Once>(table, 64, "f8f6f4", Format::Fp8, Format::Fp8, kMatrixFormat);
  add_both_sizes<EachStep>(table, 2, "f32", Format::F32, Format::F32);
  Opcode& fp64 = add_opcode(table, "v_mfma_f64_16x16x4_f64", Unit::Matrix, Handler::same(run_fp64_matrix), 3);
  fp64.types.fill(Type::F64);
  fp64.result = Type::F64;
}

}  // namespace attest::executor
