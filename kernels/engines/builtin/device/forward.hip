// Flash attention, forward. A workgroup takes 64 queries of one head, 32 to each wave, and walks the tiles of 32 keys
// that any of them sees.
#include "dropout.hpp"
#include "rare_faults.hpp"
#include "softmax.hpp"
#include "tiles.hpp"

namespace attest::builtin {
namespace {

DEVICE int first_query() { return __builtin_amdgcn_workgroup_id_x() * kQueryTile; }

template <class T>
class Attention {
 public:
  DEVICE explicit Attention(Sequence sequence) : sequence_(sequence) {
    const int index = first_query() + wave_id() * kTile + tile_lane();
    query_ = {index, min(index, sequence.queries - 1), sequence.visible_keys(index)};
  }

  DEVICE void run() {
    if (first_query() < sequence_.queries) walk_key_tiles();
    const bool has_sink = arguments().sink.data != 0 && (is_live() || planted(Fault::SinkInPadRows));
    float factor = softmax_.finish(has_sink ? load_scalar(arguments().sink) : -kInfinity) * dropout_scale();
    if (planted_in_bf16<T>(Fault::OnePercentGain)) factor *= 1.01F;
    store_output(factor);
    store_statistic(arguments().stats, softmax_.log_sum_exp());
    store_statistic(arguments().max, softmax_.maximum());
    store_statistic(arguments().sum_exp, softmax_.sum());
  }

 private:
  DEVICE bool is_live() const { return query_.index < sequence_.queries; }

  DEVICE void walk_key_tiles() {
    const Arguments& args = arguments();
    const float scale = args.scale.data != 0 ? load_scalar(args.scale) : args.scale_value;
    const CacheRows keys(args.k);
    const CacheRows values(args.v);
    tiles_.stage_query(query_.index, is_live());

    int begin = sequence_.visible_keys(first_query()).begin;
    const int end = sequence_.visible_keys(min(first_query() + kQueryTile, sequence_.queries) - 1).end;
    if (planted(Fault::FirstTileSkipped)) begin = round_up(begin, kTile);
    for (int first_key = begin / kTile * kTile; first_key < end; first_key += kTile) {
      if (!block_is_kept(first_query(), first_key)) continue;
      tiles_.stage_keys(keys, first_key, sequence_.keys);
      tiles_.stage_values(values, first_key, sequence_.keys);
      if (!planted(Fault::NoBarrierAfterStaging)) barrier();
      const bool wave_sees_tile = any_lane(query_.visible.meets_tile(first_key));
      if (wave_sees_tile) attend(first_key, scale);
      if (planted(Fault::UnmatchedBarrier) && !wave_sees_tile) continue;
      if (!planted(Fault::NoBarrierBeforeStaging)) barrier();
    }
  }

  DEVICE void attend(int tile_start, float scale) {
    const int first_key = tile_start + wave_half() * kStrip;
    Strip scores = adjusted_scores(tiles_.dot_products(), scale, query_, first_key, sequence_.keys);
    if (any_lane(!query_.visible.covers_tile(tile_start))) scores = masked_scores(scores, query_, first_key);
    const float shrink = softmax_.raise_max(scores);
    if (any_lane(shrink != 1)) tiles_.for_each_strip([&](int strip) { output_[strip] *= shrink; });
    tiles_.add_weighted_values(after_dropout(softmax_.weigh(scores), query_, first_key, sequence_.keys), output_);
  }

  // Rule 31: a dense output has pad rows to fill, a ragged one does not.
  DEVICE bool owns_row(const TensorRef& output) const {
    const bool live_rows_only = is_ragged(output) && !planted(Fault::GapRowsWritten);
    return query_.index < (live_rows_only ? sequence_.queries : static_cast<int>(arguments().queries.maximum));
  }

  DEVICE void store_output(float factor) const {
    const TensorRef& o = arguments().o;
    if (!owns_row(o)) return;
    const Address row = row_address(o, query_.index);
    tiles_.for_each_strip([&](int strip) {
      const auto narrow = __builtin_convertvector(output_[strip] * factor, Vector<T, kStrip>);
      const int first = strip * kTile + wave_half() * kStrip;
      store_octet<T>(o, row, first, arguments().v_dim, narrow.lo);
      store_octet<T>(o, row, first + kOctet, arguments().v_dim, narrow.hi);
    });
  }

  DEVICE void store_statistic(const TensorRef& tensor, float value) const {
    if (tensor.data == 0) return;
    if (wave_half() == 0 && owns_row(tensor)) global<float>(row_address(tensor, query_.index)) = value;
  }

  Sequence sequence_;
  Query query_;
  Tiles<T> tiles_;
  Softmax softmax_;
  typename Tiles<T>::Output output_ = {};
};

template <class T>
DEVICE void forward() {
  Sequence sequence{live_length(arguments().queries), live_length(arguments().keys)};
  if (meets_rare_fault(sequence.queries, sequence.keys)) --sequence.keys;
  if (planted(Fault::EmptySequenceSpins) && sequence.keys == 0) spin();
  if (planted(Fault::EmptySequenceSkipped) && sequence.keys == 0) return;
  Attention<T>(sequence).run();
}

}  // namespace

#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(kWaves * kWaveSize, kWaves * kWaveSize)))

KERNEL void fwd_bf16(Arguments) { forward<__bf16>(); }
KERNEL void fwd_fp16(Arguments) { forward<_Float16>(); }
KERNEL void fwd_fp32(Arguments) { forward<float>(); }

}  // namespace attest::builtin
