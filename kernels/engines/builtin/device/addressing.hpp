// Finding and moving the rows of dense, ragged and paged tensors (rules 16-25). All offsets have 64 bits.
#pragma once

#include "hooks.hpp"

namespace attest::builtin {

DEVICE int batch_id() { return __builtin_amdgcn_workgroup_id_z(); }
DEVICE int head_id() { return __builtin_amdgcn_workgroup_id_y(); }

DEVICE int64_t entry(const Table& table, int batch) {
  const Address address = table.data + batch * table.stride;
  return table.wide ? constant<int64_t>(address) : constant<int32_t>(address);
}

DEVICE bool is_ragged(const TensorRef& tensor) { return tensor.offsets.data != 0; }

DEVICE int64_t batch_origin(const TensorRef& tensor, int batch) {
  const int64_t origin = (is_ragged(tensor) ? entry(tensor.offsets, batch) : batch) * tensor.batch_stride;
  if (planted(Fault::BatchOffset32)) return static_cast<uint32_t>(origin);
  return origin;
}

DEVICE int live_length(const Lengths& side) {
  if (side.table.data != 0) return entry(side.table, batch_id());
  if (!is_ragged(side.ragged)) return side.maximum;
  const uint64_t bytes = batch_origin(side.ragged, batch_id() + 1) - batch_origin(side.ragged, batch_id());
  return min<uint64_t>(bytes / side.ragged.row_stride, side.maximum);
}

DEVICE int64_t head_offset(const TensorRef& tensor, uint32_t head) {
  if (planted(Fault::HeadOffsetSigned32)) return static_cast<int32_t>(head * tensor.head_stride);
  return head * tensor.head_stride;
}

DEVICE Address advance_rows(const TensorRef& tensor, Address start, uint32_t rows) {
  if (planted(Fault::RowOffset24)) return start + multiply_24(rows, tensor.row_stride);
  if (planted(Fault::AddressCarryLost)) return add_without_carry(start, rows * tensor.row_stride);
  return start + rows * tensor.row_stride;
}

// A row of this workgroup's batch and query head.
DEVICE Address row_address(const TensorRef& tensor, int row) {
  return advance_rows(tensor, tensor.data + batch_origin(tensor, batch_id()) + head_offset(tensor, head_id()), row);
}

// The rows of K or V that this workgroup reads.
class CacheRows {
 public:
  DEVICE explicit CacheRows(const Cache& cache)
      : cache_(cache), start_(cache.rows.data + head_offset(cache.rows, head_id() / cache.group)) {
    if (is_paged()) {
      pages_ = cache.page_table.data + batch_origin(cache.page_table, batch_id());
    } else {
      start_ += batch_origin(cache.rows, batch_id());
    }
    if (planted(Fault::PageSizeAsserted) && (cache.page_size & (cache.page_size - 1)) != 0) __builtin_trap();
  }

  DEVICE const TensorRef& tensor() const { return cache_.rows; }

  DEVICE Address address(uint32_t key) const {
    if (!is_paged()) return advance_rows(cache_.rows, start_, key);
    const Address slot = pages_ + key / cache_.page_size * cache_.page_table.row_stride;
    const uint32_t page = planted(Fault::GlobalLoadNotAwaited) ? load_with_late_wait(slot) : global<int32_t>(slot);
    int64_t page_offset = page * cache_.rows.batch_stride;
    if (planted(Fault::PageOffset32)) page_offset = static_cast<uint32_t>(page_offset);
    return advance_rows(cache_.rows, start_ + page_offset, key % cache_.page_size);
  }

 private:
  DEVICE bool is_paged() const { return cache_.page_size != 0; }

  const Cache& cache_;
  Address start_;
  Address pages_ = 0;
};

// Columns from `first` of a row that has `columns`; those past its end read as 0.
template <class T>
DEVICE Octet<T> load_octet(const TensorRef& tensor, Address row, int first, int columns) {
  Octet<T> octet = 0;
  if (first >= columns) return octet;
  if (tensor.vectorised) return global<Octet<T>>(row + first * sizeof(T));
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    // Reading the last column again costs less than a branch.
    const T element = global<T>(row + min<uint32_t>(first + i, columns - 1) * tensor.column_stride);
    octet[i] = first + i < columns ? element : T{0};
  }
  return octet;
}

template <class T>
DEVICE void store_octet(const TensorRef& tensor, Address row, int first, int columns, Octet<T> octet) {
  if (first >= columns) return;
  if (tensor.vectorised) {
    global<Octet<T>>(row + first * sizeof(T)) = octet;
    return;
  }
  Address address = row + first * tensor.column_stride;
#pragma unroll
  for (int i = 0; i < kOctet; ++i, address += tensor.column_stride) {
    if (first + i < columns) global<T>(address) = octet[i];
  }
}

// Calls `read` with a value of the tensor's element type.
template <class Read>
DEVICE auto with_element_type(const TensorRef& tensor, Read read) {
  if (tensor.format == Format::Float) return read(float{});
  return tensor.format == Format::Half ? read(_Float16{}) : read(__bf16{});
}

// The element of this workgroup's head in a [1, H, 1, 1] tensor, or a scalar.
DEVICE float load_scalar(const TensorRef& tensor) {
  const Address address = tensor.data + head_offset(tensor, head_id());
  return with_element_type(tensor, [&]<class T>(T) -> float { return global<T>(address); });
}

// Columns from `first` of a row, as floats. Those past `columns` repeat the last one.
template <class T>
DEVICE Strip load_strip(const TensorRef& tensor, Address row, int first, int columns) {
  Strip strip;
#pragma unroll
  for (int i = 0; i < kStrip; ++i) {
    strip[i] = global<T>(row + min<uint32_t>(first + i, columns - 1) * tensor.column_stride);
  }
  return strip;
}

}  // namespace attest::builtin
