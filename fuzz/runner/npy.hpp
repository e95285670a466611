// NumPy's .npy files, version 1.0.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

namespace attest {

// `values` are in C order, and `shape` has two or more axes.
template <class T>
std::string npy_file(std::span<const int64_t> shape, std::span<const T> values) {
  static_assert(std::endian::native == std::endian::little && std::is_signed_v<T>);
  constexpr size_t kPreambleBytes = 10;
  constexpr size_t kAlignment = 64;
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({})}}",
                                   std::is_floating_point_v<T> ? 'f' : 'i', sizeof(T), fmt::join(shape, ", "));
  header.append(kAlignment - 1 - (kPreambleBytes + header.size()) % kAlignment, ' ').push_back('\n');
  std::string file = "\x93NUMPY";
  file.append({1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)}).append(header);
  return file.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace attest
