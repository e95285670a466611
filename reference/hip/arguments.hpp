// What the launcher tells the reference kernels. Host and device both compile this, the device with no library.
#pragma once

namespace attest::hip {

using int64_t = __INT64_TYPE__;
using uint64_t = __UINT64_TYPE__;
using uint32_t = __UINT32_TYPE__;
using Address = uint64_t;  // 0: absent

inline constexpr int kThreads = 128;  // in every workgroup
inline constexpr int kEdge = 16;      // of the square that one matrix step covers
inline constexpr int kStreamRows = 32;
inline constexpr int kMaxLength = 1 << 30;
inline constexpr int kRunBytes = 16;  // that a thread copies at once; also the gap that spreads rows over the banks

// How a kernel cuts up its operands, and the LDS that this takes.
struct Tiling {
  int wave_size;
  int word_bytes;  // of an operand in LDS: 2 if all fit in one 16-bit format, else 8

  // A workgroup owns this many rows of its result, and streams the other operand past them.
  constexpr int owned_rows() const { return kThreads / wave_size * kEdge; }
  constexpr int columns() const { return word_bytes == 2 ? 128 : 64; }
  // Two tiles of doubles in a stream would not fit in the 64 KiB of gfx942.
  constexpr int slots() const { return word_bytes == 2 ? 2 : 1; }

  constexpr int forward_lds() const { return row_bytes() * (owned_rows() + slots() * kStreamRows); }
  constexpr int weights_lds() const { return forward_lds() + row_bytes() * owned_rows(); }
  constexpr int product_lds() const {
    return slots() * (row_bytes() * kStreamRows + (kStreamRows * int{sizeof(double)} + kRunBytes) * owned_rows());
  }

  constexpr int row_bytes() const { return columns() * word_bytes + kRunBytes; }
};

enum class Kind : int { Floating, Int8, PowerOfTwo };

struct Format {
  int bytes;
  Kind kind;
  uint32_t sign_bit;
  int mantissa_bits;
  int bias;
  uint32_t largest_code;  // of a finite number
  int has_infinity;
  int has_negative_zero;
};

struct Integers {
  Address data;
  int64_t stride;  // all strides are in bytes
  int64_t wide;    // int64, else int32
};

struct Tensor {
  Address data;
  Integers offsets;      // if ragged
  int64_t batch_stride;  // ragged: per unit of offset; paged: per page
  int64_t head_stride;
  int64_t row_stride;
  int64_t column_stride;
  Format format;
};

// One number per batch and head, or `otherwise` if there is no tensor.
struct Factor {
  Tensor tensor;
  double otherwise;
};

// Q, K, V or dO.
struct Operand {
  Tensor tensor;
  Tensor page_table;
  Tensor descale;  // absent unless it goes by blocks (rule 36), of which the next three are the extents
  uint32_t block_heads;
  uint32_t block_rows;
  uint32_t block_columns;
  uint32_t has_paged_descale;
  uint32_t page_size;  // 0: not paged
  uint32_t group;      // query heads per head
  int columns;
  int vectorised;  // a 16-bit format whose rows are whole aligned runs of 16 bytes
};

// Packed fp64 values in the workspace, as [batch, head, row, column].
struct Array {
  Address data;
  int heads;
  int rows;
  int64_t columns;
};

// Workgroup x serves tile x % tiles of head x / tiles, counted through the batches; y is a run of columns.
struct Grid {
  uint32_t tiles;
  uint32_t heads;
};

struct Lengths {
  int queries;
  int keys;
};

struct Mask {
  Address lengths;  // one Lengths a batch
  int left_bound;   // both are kMaxLength if open
  int right_bound;
  int64_t bottom_right;
};

struct Dropout {
  Tensor mask;
  Tensor dump;
  Integers seed;
  Integers offset;
  Factor scale;
  int64_t threshold;
  int64_t max_queries;
  int64_t max_keys;
};

// All that decides a score and its dropout.
struct Scores {
  Operand q;
  Operand k;
  Mask mask;
  Factor scale;
  int first_keys;  // if above 0, `mask` has no left bound, and this one hides the keys after them (rule 38)
  int left_bound;
  Factor descale_q;
  Factor descale_k;
  Tensor bias;
  Dropout dropout;
  double softcap;  // 0: none
  int64_t alibi;
};

struct ForwardArguments {
  Grid grid;
  Scores scores;
  Operand v;
  Tensor block_mask;
  Factor sink;
  Factor descale_v;
  Factor scale_s;
  Factor descale_s;
  Array o;
  Array stats;
  Array max;
  Array sum_exp;
  Array largest_weight;
};

struct RowTermArguments {
  Grid grid;
  Address lengths;
  Operand o;
  Operand d_o;
  Tensor stats;
  Factor sink;
  Factor dropout_scale_inverse;
  Array e;  // E of rule 28
  Array sink_terms;
};

// The backward pass works through the score matrix in blocks, so that its workspace has a fixed size.
struct Block {
  int first_query;
  int first_key;
};

struct WeightArguments {
  Grid grid;
  Block block;
  Scores scores;
  Operand v;
  Operand d_o;
  Tensor stats;
  Array e;
  Array kept_p;  // P*M*r
  Array g;
  Array d_s;  // optional
};

// sums += weights * operand, or with the weights transposed and summed over each group of query heads.
struct ProductArguments {
  Grid grid;
  Block block;
  Mask mask;
  int64_t transposed;
  Array weights;
  Operand operand;
  Array sums;
};

// Rounds an array into a tensor.
struct StoreArguments {
  Grid grid;
  Array values;
  Tensor target;
  Factor factor;
  Address lengths;  // of the live rows, as an int in each batch's Lengths; absent if all are
  int columns;
  int dense_rows;  // 0 if the target has no pad rows
  double pad_value;
};

enum class Fold : int64_t { Sum, Accumulate, LargestMagnitude };

// Combines `count` values, `step` apart, for each element of a box. The target may be the first of them.
struct FoldArguments {
  Address source;
  Address target;
  uint32_t extents[4];
  int64_t source_strides[4];
  int64_t target_strides[4];
  int64_t count;
  int64_t step;
  Fold fold;
};

}  // namespace attest::hip
