// What the launcher tells the kernel. Compiled for both the host and the device.
#pragma once

#include <cstdint>

#include "fault.hpp"

namespace attest::builtin {

inline constexpr int kWaveSize = 64;
inline constexpr int kWaves = 2;
inline constexpr int kTile = 32;   // the side of an MFMA result: queries per wave, keys per step
inline constexpr int kDepth = 16;  // columns that one matrix step consumes
inline constexpr int kQueryTile = kWaves * kTile;

// With lengths up to kMaxLength and bounds up to kOpenBound, the band's arithmetic fits in 32 bits.
inline constexpr int32_t kMaxLength = 1 << 28;
inline constexpr int32_t kOpenBound = 1 << 30;

constexpr int round_up(int value, int step) { return (value + step - 1) / step * step; }

// The largest head whose tiles fit in 64 KiB of LDS.
constexpr int max_head_size(int element_bytes) { return 512 / element_bytes; }

// LDS holds a Q tile for each wave, then one K tile and one V tile.
constexpr int lds_elements(int qk_dim, int v_dim) {
  return kTile * ((kWaves + 1) * round_up(qk_dim, kDepth) + round_up(v_dim, kTile));
}

using Address = uint64_t;  // 0 if the graph has no such tensor

enum class Format : uint32_t { Float, Half, BFloat16 };

// The structures below have no padding, so equal problems give equal argument bytes. Strides are in bytes.

// One integer per batch.
struct Table {
  Address data;
  int64_t stride;
  uint64_t wide;  // INT64, else INT32
};

struct TensorRef {
  Address data;
  Table offsets;         // if ragged
  int64_t batch_stride;  // ragged: per unit of offset; paged: per page
  int64_t head_stride;
  int64_t row_stride;
  int64_t column_stride;
  Format format;
  uint32_t vectorised;  // rows are whole, aligned runs of eight elements
};

// K or V.
struct Cache {
  TensorRef rows;
  TensorRef page_table;
  uint32_t page_size;  // 0 unless paged
  uint32_t group;      // query heads per head
};

// Where the live length of a side comes from: the table, else the ragged offsets, else the maximum.
struct Lengths {
  Table table;
  TensorRef ragged;
  int64_t maximum;
};

struct DropoutArguments {
  TensorRef mask;
  TensorRef scale;  // replaces scale_value
  Table seed;
  Table offset;
  TensorRef dump;
  float scale_value;
  int32_t threshold;
};

struct Arguments {
  TensorRef q;
  Cache k;
  Cache v;
  TensorRef o;
  TensorRef stats;
  TensorRef max;
  TensorRef sum_exp;
  TensorRef scale;  // replaces scale_value
  TensorRef bias;
  TensorRef sink;
  TensorRef block_mask;
  DropoutArguments dropout;
  Lengths queries;
  Lengths keys;
  Address tickets;  // a counter that only Fault::ArrivalOrder uses
  int32_t heads;
  int32_t qk_dim;
  int32_t v_dim;
  int32_t left_bound;
  int32_t right_bound;
  uint32_t bottom_right;
  float scale_value;
  float softcap;  // 0 if none
  uint32_t alibi;
  uint32_t rare_fault;  // 0 if none
  uint64_t faults;      // a bit for each Fault
};

}  // namespace attest::builtin
