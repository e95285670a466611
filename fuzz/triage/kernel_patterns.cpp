#include "attest/fuzz/triage/kernel_patterns.hpp"

#include <algorithm>
#include <vector>

#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words;
  for (size_t start = 0; start < name.size(); start += words.back().size() + 1) {
    words.push_back(name.substr(start, name.find_first_of("/_.", start) - start));
  }
  return words;
}

}  // namespace

std::string family_of(const std::string& kernel) {
  const size_t first = kernel.find('/');
  if (first == std::string::npos) return "";
  const size_t second = kernel.find('/', first + 1);
  return kernel.substr(0, (second != std::string::npos ? second : first) + 1);
}

std::string pattern_for(const std::set<std::string>& kernels, bool narrowly) {
  const std::string& first = *kernels.begin();
  const std::string family = family_of(first);
  if (kernels.size() == 1 && (narrowly || family.empty())) return "^" + Pattern::escaped(first) + "$";
  std::vector<std::string> shared = narrowly ? words_of(first.substr(family.size())) : std::vector<std::string>();
  for (const std::string& kernel : kernels) {
    if (!kernel.starts_with(family)) return "";
    // They must come in one order, as the pattern has them.
    const std::vector<std::string> words = words_of(kernel.substr(family.size()));
    auto next = words.begin();
    std::erase_if(shared, [&](const std::string& word) {
      const auto found = std::find(next, words.end(), word);
      if (found != words.end()) next = found + 1;
      return found == words.end();
    });
  }
  std::string pattern = "^" + Pattern::escaped(family);
  for (const std::string& word : shared) pattern += ".*" + Pattern::escaped(word);
  return pattern;
}

}  // namespace attest
