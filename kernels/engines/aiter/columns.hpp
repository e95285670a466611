// Columns that several of AITER's tables share.
#pragma once

#include <optional>
#include <string>

#include "attest/kernels/engines/aiter/masks.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/table.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::aiter {

// Unset for anything but the two 16-bit formats.
inline std::optional<DataType> type_column(const TableRow& row, const std::string& column) {
  if (row.text(column) == "bf16") return DataType::BFloat16;
  if (row.text(column) == "fp16") return DataType::Half;
  return std::nullopt;
}

// Likewise, with the types of a byte.
inline std::optional<DataType> cache_type_column(const TableRow& row, const std::string& column, DataType fp8) {
  if (row.text(column) == "fp8") return fp8;
  return row.text(column) == "int8" ? DataType::Int8 : type_column(row, column);
}

// 0 in a table that is older than the column.
inline int optional_column(const TableRow& row, const std::string& column) {
  return row.has(column) ? row.number(column) : 0;
}

template <class Enum>
Enum enum_column(const TableRow& row, const std::string& column, Enum last) {
  const int value = row.number(column);
  if (value >= 0 && value <= static_cast<int>(last)) return static_cast<Enum>(value);
  throw InputError(row.place() + ": " + column + ": " + std::to_string(value) + " is not between 0 and " +
                   std::to_string(static_cast<int>(last)));
}

inline bool flag_column(const TableRow& row, const std::string& column) { return enum_column(row, column, true); }
inline Mask mask_column(const TableRow& row) { return enum_column(row, "mask", Mask::Window); }
inline Conversion conversion_column(const TableRow& row) { return enum_column(row, "bf16_cvt", Conversion::Any); }

}  // namespace attest::aiter
