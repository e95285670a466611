// Elements of any format (rule 15), and where they lie (rules 16-25). All offsets have 64 bits.
#pragma once

#include "math.hpp"

namespace attest::hip {

// These two serve formats of up to 32 bits. A code moved into a double's fields is the number, subnormal or not,
// times a power of two.
DEVICE double decode(const Format& format, uint32_t bits) {
  const uint32_t code = bits & (format.sign_bit - 1);
  double value = bit_cast<double>(uint64_t{code} << (52 - format.mantissa_bits)) * power_of_two(1023 - format.bias);
  if (code > format.largest_code || (bits == format.sign_bit && !format.has_negative_zero)) value = __builtin_nan("");
  if (code == format.largest_code + 1 && format.has_infinity) value = kInfinity;
  return code == bits ? value : -value;
}

DEVICE uint32_t encode(const Format& format, double value) {
  if (value != value) return format.sign_bit - (format.has_negative_zero ? 1 : 0);
  const double magnitude = min(abs(value), 0x1p200);
  const int exponent = max(static_cast<int>(high_word(magnitude) >> 20) - 1023, 1 - format.bias);
  const double shift = power_of_two(exponent + 52 - format.mantissa_bits);
  const double rounded = magnitude + shift - shift;
  const uint64_t exact = bit_cast<uint64_t>(rounded * power_of_two(format.bias - 1023)) >> (52 - format.mantissa_bits);
  const uint32_t code = min<uint64_t>(exact, format.largest_code + (format.bytes == 1 ? 0 : 1));  // fp8 saturates
  return value < 0 && code != 0 ? code | format.sign_bit : code;
}

DEVICE double load(const Format& format, Address address) {
  if (format.bytes == 8) return global<double>(address);
  if (format.bytes == 4) return global<float>(address);
  const uint32_t bits = format.bytes == 2 ? global<unsigned short>(address) : global<unsigned char>(address);
  if (format.kind == Kind::Int8) return static_cast<signed char>(bits);
  if (format.kind == Kind::PowerOfTwo)
    return bits == 0xFF ? __builtin_nan("") : power_of_two(static_cast<int>(bits) - 127);
  return decode(format, bits);
}

DEVICE void store(const Format& format, Address address, double value) {
  const uint32_t bits = encode(format, value);
  if (format.bytes == 8) global<double>(address) = value;
  if (format.bytes == 4) global<uint32_t>(address) = bits;
  if (format.bytes == 2) global<unsigned short>(address) = bits;
  if (format.bytes == 1) global<unsigned char>(address) = bits;
}

DEVICE int64_t entry(const Integers& table, int index) {
  const Address address = table.data + index * table.stride;
  return table.wide ? global<int64_t>(address) : global<int>(address);
}

struct Head {
  int batch;
  int index;
};

DEVICE Address head_start(const Tensor& tensor, Head head) {
  const int64_t origin = tensor.offsets.data != 0 ? entry(tensor.offsets, head.batch) : head.batch;
  return tensor.data + origin * tensor.batch_stride + head.index * tensor.head_stride;
}

DEVICE Address address_of(const Tensor& tensor, Head head, int row, int column = 0) {
  return head_start(tensor, head) + row * tensor.row_stride + column * tensor.column_stride;
}

DEVICE double element(const Tensor& tensor, Head head, int row, int column = 0) {
  return load(tensor.format, address_of(tensor, head, row, column));
}

DEVICE double value_of(const Factor& factor, Head head) {
  return factor.tensor.data != 0 ? element(factor.tensor, head, 0) : factor.otherwise;
}

DEVICE double* row_of(const Array& array, Head head, int row) {
  const int64_t line = (int64_t{head.batch} * array.heads + head.index) * array.rows + row;
  return &global<double>(array.data + line * array.columns * sizeof(double));
}

DEVICE Head head_read_by(const Operand& operand, Head query_head) {
  return {query_head.batch, static_cast<int>(query_head.index / operand.group)};
}

// The live rows of the head of an operand that one query head reads.
class Rows {
 public:
  DEVICE Rows(const Operand& operand, Head query_head, int count) : operand(operand), count(count) {
    const Head head = head_read_by(operand, query_head);
    start_ = head_start(operand.tensor, {is_paged() ? 0 : head.batch, head.index});
    if (is_paged()) pages_ = head_start(operand.page_table, {head.batch, 0});
    head_ = head;
  }

  DEVICE Address address(uint32_t row) const {
    const Tensor& tensor = operand.tensor;
    if (!is_paged()) return start_ + row * tensor.row_stride;
    return start_ + page_of(row) * tensor.batch_stride + row % operand.page_size * tensor.row_stride;
  }

  DEVICE double descale(uint32_t row, uint32_t column) const {
    if (operand.descale.data == 0) return 1;
    const Head head{operand.has_paged_descale ? page_of(row) : head_.batch,
                    static_cast<int>(head_.index / operand.block_heads)};
    const uint32_t stored_row = operand.has_paged_descale ? row % operand.page_size : row;
    return element(operand.descale, head, stored_row / operand.block_rows, column / operand.block_columns);
  }

  DEVICE bool is_paged() const { return operand.page_size != 0; }

  const Operand& operand;
  const int count;

 private:
  DEVICE int page_of(uint32_t row) const {
    return global<int>(pages_ + row / operand.page_size * operand.page_table.row_stride);
  }

  Head head_;
  Address start_;
  Address pages_ = 0;
};

// What a workgroup owns. The last tiles come first, because under a causal mask they take longest.
struct Share {
  DEVICE explicit Share(const Grid& grid)
      : head{static_cast<int>(workgroup_x() / grid.tiles / grid.heads),
             static_cast<int>(workgroup_x() / grid.tiles % grid.heads)},
        first_row((grid.tiles - 1 - workgroup_x() % grid.tiles) * kOwnedRows) {}

  Head head;
  int first_row;
};

}  // namespace attest::hip
