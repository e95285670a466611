// SMFMAC: D += A B, where A holds two of every four k, and source 2 says which with two bits for each element.
#include "attest/kernels/executor/isa/matrix.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor::matrix {
namespace {

constexpr int kMaxDepth = 128;

// A register holds one, two or four sets of indices. abid picks one, unless cbsz is set.
ATTEST_INLINE Row read_indices(Wave& wave, const Instruction& instruction, int elements) {
  if (!instruction.src[2].is_vector()) stop_unmodelled("constant sparse indices");
  const int set = instruction.matrix_format[0] % 4 == 0 ? instruction.abid % (16 / elements) : 0;
  Row indices = *wave.rows(instruction.src[2]);
  ATTEST_EACH_LANE(lane) indices[lane] >>= 2 * elements * set;
  U32 is_disordered = 0;
  for (int shift = 0; shift < 2 * elements; shift += 4) {
    for (const U32 bits : indices) is_disordered |= static_cast<U32>((bits >> shift & 3) >= (bits >> (shift + 2) & 3));
  }
  // The manuals forbid it, and do not say what happens.
  if (is_disordered != 0) stop_unmodelled("a pair of sparse indices that does not ascend");
  return indices;
}

// An element of B that no index picks takes no part, even if it is not finite.
template <int kSide, Accumulation kHow>
ATTEST_INLINE void run_sparse(Wave& wave, const Instruction& instruction) {
  if (kHow == Accumulation::Once && wave.group->dispatch().exact_mfma) stop_unmodelled("sparse MFMA exactly");
  Factor a;
  Factor b;
  read_factor(wave, instruction.src[0], factor_format(instruction.immediate, 0), a);
  read_factor(wave, instruction.src[1], factor_format(instruction.immediate, 1), b);
  const Row indices = read_indices(wave, instruction, a.count);
  std::array<Place, kMaxDepth> in_b;
  for (int k = 0; k < b.count * kLanes / kSide; ++k) in_b[k] = place_of(k, kSide, run_length(b.format, b.count));

  Row* d = wave.rows(instruction.dst[0]);
  const KeepDenormals mode(wave.flushes_fp32);
  for (int index = 0; index < kSide * kSide / kLanes; ++index) {
    for (int first_lane = 0; first_lane < kLanes; first_lane += kStrip) {
      Strip sum{};
      for (int run = 0; run < kLanes / kSide; ++run) {
        const int lane = run * kSide + result_row(kSide, index, first_lane);
        for (int element = 0; element < a.count; ++element) {
          const Place place = in_b[(run * a.count + element) / 2 * 4 + (indices[lane] >> 2 * element & 3)];
          add_product(sum, float_of(a.elements[element][lane]),
                      strip(b.elements[place.element], place.first_lane + first_lane % kSide));
        }
      }
      store_strip<kHow>(sum, d[index], d[index], first_lane);
    }
  }
}

template <Accumulation kHow>
constexpr Sizes kSparse{Handler::compiled<run_sparse<32, kHow>>(), Handler::compiled<run_sparse<16, kHow>>()};

}  // namespace

Sizes sparse(Accumulation how) {
  return how == Accumulation::Integer ? kSparse<Accumulation::Integer> : kSparse<Accumulation::Once>;
}

}  // namespace attest::executor::matrix
