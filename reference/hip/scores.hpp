// From dot products to masked scores (rules 1-11 and 38), and the dropout mask (rule 13).
#pragma once

#include "tiles.hpp"

namespace attest::hip {

struct Span {
  int begin;
  int end;

  DEVICE bool contains(int index) const { return index >= begin && index < end; }
  DEVICE Span within(int first, int count) const { return {max(begin, first), min(end, first + count)}; }
  DEVICE Span in_whole(int step) const { return begin < end ? Span{begin & -step, (end + step - 1) & -step} : Span{}; }
  DEVICE int first_tile() const { return begin < end ? begin & -kStreamRows : end; }
};

// The live elements of a matrix with lowest <= column - row <= highest.
struct Band {
  int rows;
  int columns;
  int64_t lowest;
  int64_t highest;

  DEVICE static Band of(const Mask& mask, int batch) {
    const Lengths& lengths = global<Lengths>(mask.lengths + batch * sizeof(Lengths));
    const int64_t centre = mask.bottom_right ? lengths.keys - lengths.queries : 0;
    return {lengths.queries, lengths.keys, centre - mask.left_bound + 1, centre + mask.right_bound};
  }

  DEVICE Band transposed() const { return {columns, rows, -highest, -lowest}; }

  // The columns that any of `count` rows sees.
  DEVICE Span seen_by(int first_row, int count = 1) const {
    if (first_row >= rows) return {};
    const auto clamp = [&](int64_t column) { return static_cast<int>(min<int64_t>(max<int64_t>(column, 0), columns)); };
    return {clamp(first_row + lowest), clamp(min(first_row + count, rows) + highest)};
  }
};

DEVICE double alibi_slope(int head, int heads) {
  const int power = 1 << (31 - __builtin_clz(heads));
  const double exponent = head < power ? 8.0 * (head + 1) : 4.0 * (2 * (head - power) + 1);
  // The whole part is exact, and the fraction leaves the error of ln 2 small.
  const int whole = static_cast<int>(exponent / power);
  return power_of_two(-whole) * exp((whole - exponent / power) * kLn2);
}

DEVICE int philox_word(uint64_t seed, uint64_t counter, int index) {
  Vector<uint32_t, 4> state = {static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), 0, 0};
  auto key = bit_cast<Vector<uint32_t, 2>>(seed);
#pragma nounroll
  for (int round = 0; round < 10; ++round) {
    const auto a = bit_cast<Vector<uint32_t, 2>>(uint64_t{state.x} * 0xD2511F53);
    const auto b = bit_cast<Vector<uint32_t, 2>>(uint64_t{state.z} * 0xCD9E8D57);
    state = {b.y ^ state.y ^ key.x, b.x, a.y ^ state.w ^ key.y, a.x};
    key += Vector<uint32_t, 2>{0x9E3779B9, 0xBB67AE85};
  }
  const Vector<uint32_t, 2> pair = index < 2 ? state.lo : state.hi;
  return (index & 1) != 0 ? pair.y : pair.x;
}

// The scores of the queries that a workgroup owns, a strip of keys at a time.
class ScoreRows {
 public:
  DEVICE ScoreRows(const Scores& args, Head head, int heads, int first_query)
      : band(Band::of(args.mask, head.batch)), args_(args), head_(head), heads_(heads), first_query_(first_query) {
    const Head key_head = head_read_by(args.k, head);
    scale_ = value_of(args.scale, head) * value_of(args.descale_q, key_head) * value_of(args.descale_k, key_head);
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) visible_[row] = band.seen_by(query(row));
  }

  DEVICE int query(int row) const { return first_query_ + owned_row(row); }
  DEVICE bool is_live(int row) const { return query(row) < band.rows; }

  DEVICE void scale_and_cap(Strip& strip) const {
    strip.update([&](double dot, int, int) { return dot * scale_; });
    if (args_.softcap == 0) return;
    strip.update_in_turn([&](double score, int, int) { return args_.softcap * tanh(score / args_.softcap); });
  }

  DEVICE void add_bias(Strip& strip, int first_key) const {
    if (args_.bias.data == 0 && !args_.alibi) return;
    const double slope = args_.alibi ? alibi_slope(head_.index, heads_) : 0;
    update_visible(strip, first_key, [&](double score, int query, int key) {
      if (args_.bias.data != 0) score += element(args_.bias, head_, query, key);
      return fma(key - query, slope, score);
    });
  }

  DEVICE void mask(Strip& strip, int first_key, double hidden) const {
    if (args_.first_keys > 0) {
      const int centre = args_.mask.bottom_right ? band.columns - band.rows : 0;
      strip.update_in_turn([&](double value, int row, int index) {
        const int key = first_key + Strip::column(index);
        return key >= args_.first_keys && query(row) + centre - key >= args_.left_bound ? hidden : value;
      });
    }
    bool is_cut = false;
#pragma unroll
    for (const Span& keys : visible_) is_cut |= first_key < keys.begin || first_key + kStreamRows > keys.end;
    if (!any_lane(is_cut)) return;
    strip.update([&](double value, int row, int index) {
      return visible_[row].contains(first_key + Strip::column(index)) ? value : hidden;
    });
  }

  // Multiplies by M, and writes M to rng_dump if asked.
  DEVICE void drop(Strip& strip, int first_key, bool dump) const {
    const Dropout& dropout = args_.dropout;
    if (dropout.mask.data == 0 && dropout.seed.data == 0 && dropout.dump.data == 0) return;
    update_visible(strip, first_key, [&](double weight, int query, int key) {
      const double kept = kept_share(query, key);
      if (dump && dropout.dump.data != 0) store(dropout.dump.format, address_of(dropout.dump, head_, query, key), kept);
      return weight * kept;
    });
  }

  const Band band;

 private:
  template <class Change>
  DEVICE void update_visible(Strip& strip, int first_key, Change change) const {
    strip.update_in_turn([&](double value, int row, int index) {
      const int key = first_key + Strip::column(index);
      return band.seen_by(query(row)).contains(key) ? change(value, query(row), key) : value;
    });
  }

  DEVICE double kept_share(int query, int key) const {
    const Dropout& dropout = args_.dropout;
    if (dropout.mask.data != 0) return element(dropout.mask, head_, query, key);
    if (dropout.seed.data == 0) return 1;
    const uint64_t line = (int64_t{head_.batch} * heads_ + head_.index) * dropout.max_queries + query;
    const uint64_t counter = entry(dropout.offset, 0) + line * ((dropout.max_keys + 3) >> 2) + (key >> 2);
    return philox_word(entry(dropout.seed, 0), counter, key & 3) > dropout.threshold ? 1 : 0;
  }

  const Scores& args_;
  const Head head_;
  const int heads_;
  const int first_query_;
  double scale_;
  Span visible_[kLaneRows];
};

}  // namespace attest::hip
