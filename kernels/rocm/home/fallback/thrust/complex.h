// PyTorch's headers name thrust::complex whenever a HIP compiler reads them. This is enough for them to parse.
#pragma once
#include <complex>

namespace thrust {

template <typename T>
struct complex : std::complex<T> {
  using std::complex<T>::complex;
  constexpr complex(const std::complex<T>& value) : std::complex<T>(value) {}
};

using std::abs, std::arg, std::polar, std::exp, std::log, std::log10, std::pow, std::sqrt;
using std::sin, std::cos, std::tan, std::asin, std::acos, std::atan;
using std::sinh, std::cosh, std::tanh, std::asinh, std::acosh, std::atanh;

}  // namespace thrust
