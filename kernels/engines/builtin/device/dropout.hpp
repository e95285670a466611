// Rule 13.
#pragma once

#include "scores.hpp"

namespace attest::builtin {

DEVICE Vector<uint32_t, 4> philox(uint64_t seed, uint64_t counter) {
  Vector<uint32_t, 4> words = {static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), 0, 0};
  uint32_t key_low = seed;
  uint32_t key_high = seed >> 32;
#pragma nounroll
  for (int round = 0; round < 10; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * words.x;
    const uint64_t second = uint64_t{0xCD9E8D57} * words.z;
    words = {static_cast<uint32_t>(second >> 32) ^ words.y ^ key_low, static_cast<uint32_t>(second),
             static_cast<uint32_t>(first >> 32) ^ words.w ^ key_high, static_cast<uint32_t>(first)};
  }
  return words;
}

DEVICE Strip seeded_mask(const Query& query, int first_key) {
  const Arguments& args = arguments();
  const uint64_t row = (int64_t{batch_id()} * args.heads + head_id()) * args.queries.maximum + query.index;
  const uint64_t counter = entry(args.dropout.offset, 0) + row * ((args.keys.maximum + 3) / 4) + first_key / 4;
  const uint64_t seed = entry(args.dropout.seed, 0);
  Strip mask;
#pragma unroll
  for (int group = 0; group < kStrip / 4; ++group) {
    const auto words = philox(seed, counter + group);
#pragma unroll
    for (int i = 0; i < 4; ++i) mask[group * 4 + i] = static_cast<int32_t>(words[i]) > args.dropout.threshold;
  }
  return mask;
}

DEVICE void dump_mask(Strip mask, const Query& query, int first_key) {
  const TensorRef& dump = arguments().dropout.dump;
  Address address = row_address(dump, query.index) + first_key * dump.column_stride;
#pragma unroll
  for (int i = 0; i < kStrip; ++i, address += dump.column_stride) {
    if (query.visible.contains(first_key + i)) global<float>(address) = mask[i];
  }
}

DEVICE Strip after_dropout(Strip weights, const Query& query, int first_key, int keys) {
  const DropoutArguments& dropout = arguments().dropout;
  if (dropout.mask.data != 0) {
    return weights * load_strip<float>(dropout.mask, row_address(dropout.mask, query.readable_row), first_key, keys);
  }
  if (dropout.seed.data == 0) return weights;
  const Strip mask = seeded_mask(query, first_key);
  if (dropout.dump.data != 0) dump_mask(mask, query, first_key);
  return weights * mask;
}

DEVICE float dropout_scale() {
  const DropoutArguments& dropout = arguments().dropout;
  return dropout.scale.data != 0 ? load_scalar(dropout.scale) : dropout.scale_value;
}

}  // namespace attest::builtin
