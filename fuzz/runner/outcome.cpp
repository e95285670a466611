#include "attest/fuzz/runner/outcome.hpp"

#include <algorithm>

namespace attest {

bool uses_kernel(std::span<const RoutedKernel> kernels, std::string_view name) {
  return std::ranges::find(kernels, name, &RoutedKernel::name) != kernels.end();
}

bool add_coverage(std::vector<bool>& total, const std::vector<bool>& added) {
  total.resize(std::max(total.size(), added.size()));
  bool grew = false;
  for (size_t block = 0; block < added.size(); ++block) {
    grew = grew || (added[block] && !total[block]);
    total[block] = total[block] || added[block];
  }
  return grew;
}

}  // namespace attest
