// From dot products to masked scores (rules 1, 2, 4 and 9-12).
#pragma once

#include "addressing.hpp"

namespace attest::builtin {

struct KeySpan {
  int begin;
  int end;  // begin <= end

  DEVICE bool contains(int key) const {
    return static_cast<uint32_t>(key - begin) < static_cast<uint32_t>(end - begin);
  }
  DEVICE bool meets_tile(int first) const { return max(begin, first) < min(end, first + kTile); }
  DEVICE bool covers_tile(int first) const { return begin <= first && first + kTile <= end; }
};

// The live lengths of this workgroup's batch.
struct Sequence {
  int queries;
  int keys;

  DEVICE KeySpan visible_keys(int query) const {
    const Arguments& args = arguments();
    if (query >= queries) return {0, 0};
    int shift = keys - queries;
    if (planted(Fault::DiagonalFromMaxima)) shift = args.keys.maximum - args.queries.maximum;
    const int centre = args.bottom_right ? query + shift : query;
    int end = min(max(centre + args.right_bound + 1, 0), keys);
    if (planted(Fault::LastKeyDropped) && keys >= 8192) end = min(end, keys - 1);
    if (planted(Fault::TailUnmasked) && args.right_bound == kOpenBound) end = round_up(end, kTile);
    return {min(max(centre - args.left_bound + 1, 0), end), end};
  }
};

// The query that a lane works for.
struct Query {
  int index;
  int readable_row;  // the nearest live one: the only rows of a bias or a dropout mask that may be read
  KeySpan visible;
};

// Tiles never straddle the mask's blocks of 128 x 128, so one bit decides for the whole workgroup.
DEVICE bool block_is_kept(int first_query, int first_key) {
  const TensorRef& mask = arguments().block_mask;
  if (mask.data == 0) return true;
  const uint32_t block = first_key / 128;
  const int byte = global<uint8_t>(row_address(mask, first_query / 128) + block / 8 * mask.column_stride);
  return (__builtin_amdgcn_readfirstlane(byte) >> block % 8 & 1) != 0;
}

DEVICE float alibi_slope() {
  const int power = 1 << (31 - __builtin_clz(arguments().heads));
  const int head = head_id();
  const int steps = head < power ? 2 * (head + 1) : 2 * (head - power) + 1;
  return exp2(-4.0F * steps * reciprocal(power));
}

// `first_key` is the first of this lane's strip, here and below.
DEVICE Strip adjusted_scores(Strip dot_products, float scale, const Query& query, int first_key, int keys) {
  const Arguments& args = arguments();
  Strip scores = dot_products * scale;
  if (args.softcap != 0) {
    const float inverse = reciprocal(args.softcap);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) scores[i] = args.softcap * tanh(scores[i] * inverse);
  }
  if (args.bias.data != 0) {
    const Address row = row_address(args.bias, query.readable_row);
    Strip bias =
        with_element_type(args.bias, [&]<class T>(T) { return load_strip<T>(args.bias, row, first_key, keys); });
    if (planted(Fault::BiasScaled)) bias *= scale;
    scores += bias;
  }
  if (args.alibi) {
    const float slope = alibi_slope();
#pragma unroll
    for (int i = 0; i < kStrip; ++i) scores[i] += (first_key + i - query.index) * slope;
  }
  return scores;
}

DEVICE Strip masked_scores(Strip scores, const Query& query, int first_key) {
  const float hidden = planted(Fault::FiniteMask) && query.visible.begin < query.visible.end ? -1e4F : -kInfinity;
#pragma unroll
  for (int i = 0; i < kStrip; ++i) scores[i] = query.visible.contains(first_key + i) ? scores[i] : hidden;
  return scores;
}

}  // namespace attest::builtin
