// The tiles in LDS and the two matrix products. Both products are transposed, S' = K Q' and O' = V' P', so that a
// lane keeps one query throughout and its scores are already the operand of the second product.
#pragma once

#include "addressing.hpp"

namespace attest::builtin {

extern __attribute__((shared, aligned(32))) char lds[];

template <class T>
class Tiles {
 public:
  // Each Strip of the output covers 32 columns, half of them in this lane.
  static constexpr int kOutputStrips = max_head_size(sizeof(T)) / kTile;
  using Output = Strip[kOutputStrips];

  DEVICE Tiles()
      : qk_octets_(round_up(arguments().qk_dim, kDepth) / kOctet),
        v_octets_(round_up(arguments().v_dim, kTile) / kOctet),
        queries_(reinterpret_cast<Octet<T>*>(lds) + wave_id() * qk_octets_ * kTile),
        keys_(reinterpret_cast<Octet<T>*>(lds) + kWaves * qk_octets_ * kTile),
        values_(reinterpret_cast<T*>(keys_ + qk_octets_ * kTile)) {}

  // Each wave stages its own queries. Rows that are not live become zeros, here and below.
  DEVICE void stage_query(int query, bool live) const {
    const TensorRef& q = arguments().q;
    const Address row = row_address(q, query);
    for (int octet = wave_half(); octet < qk_octets_; octet += 2) {
      queries_[octet * kTile + tile_lane()] = load_octet<T>(q, row, octet * kOctet, live ? arguments().qk_dim : 0);
    }
    if (planted(Fault::QueryWrittenBack) && live) global<T>(row) = -global<T>(row);
  }

  // The whole workgroup stages the keys and values from `first_key`, four threads to a row.
  DEVICE void stage_keys(const CacheRows& rows, int first_key, int keys) const {
    const int key = first_key + tile_lane();
    if (planted(Fault::KeysReadPastEnd)) keys = round_up(keys, kTile);
    stage(rows, key, key < keys, arguments().qk_dim, qk_octets_,
          [&](int octet, Octet<T> elements) { keys_[octet * kTile + tile_lane()] = elements; });
  }

  DEVICE void stage_values(const CacheRows& rows, int first_key, int keys) const {
    const int key = first_key + tile_lane();
    if (planted(Fault::PadValuesLoaded) && arguments().v.page_size == 0 && !is_ragged(rows.tensor())) {
      keys = arguments().keys.maximum;
    }
    if (planted(Fault::TailLdsUnwritten) && key >= keys) return;
    stage(rows, key, key < keys, arguments().v_dim, v_octets_, [&](int octet, Octet<T> elements) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) values_[(octet * kOctet + i) * kTile + tile_lane()] = elements[i];
    });
  }

  // The dot products of this lane's query with its 16 keys of the tile.
  DEVICE Strip dot_products() const {
    const Octet<T>* key = keys_ + wave_half() * kTile + operand_row();
    const Octet<T>* query = queries_ + lane_id();
    Strip sum = 0;
    const bool backwards = planted(Fault::ArrivalOrder) && first_wave_to_arrive();
    for (int octet = 0; octet < qk_octets_; octet += 2) {
      const int at = (backwards ? qk_octets_ - 2 - octet : octet) * kTile;
      sum = multiply_add(key[at], query[at], sum);
    }
    return sum;
  }

  DEVICE void add_weighted_values(Strip weights, Output& output) const {
    const auto narrow = __builtin_convertvector(weights, Vector<T, kStrip>);
    const T* column = values_ + operand_row() * kTile + wave_half() * kStrip;
    for_each_strip([&](int strip) {
      const auto* values = reinterpret_cast<const Octet<T>*>(column + strip * kTile * kTile);
      output[strip] = multiply_add(values[1], narrow.hi, multiply_add(values[0], narrow.lo, output[strip]));
    });
    if (planted_in_bf16<T>(Fault::AccumulateInBf16))
      for_each_strip([&](int i) { output[i] = rounded_to_bf16(output[i]); });
  }

  // Unrolled, because registers cannot be indexed.
  template <class Visit>
  DEVICE void for_each_strip(Visit visit) const {
#pragma unroll
    for (int strip = 0; strip < kOutputStrips; ++strip) {
      if (strip * kTile < v_octets_ * kOctet) visit(strip);
    }
  }

 private:
  template <class Write>
  DEVICE static void stage(const CacheRows& rows, int key, bool live, int columns, int octets, Write write) {
    const Address row = live ? rows.address(key) : 0;
    for (int octet = thread_id() / kTile; octet < octets; octet += 2 * kWaves) {
      write(octet, load_octet<T>(rows.tensor(), row, octet * kOctet, live ? columns : 0));
    }
  }

  int qk_octets_;
  int v_octets_;
  Octet<T>* queries_;  // [octet][query]
  Octet<T>* keys_;     // [octet][key]
  T* values_;          // [column][key]
};

}  // namespace attest::builtin
