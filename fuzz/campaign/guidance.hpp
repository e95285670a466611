// Guides a campaign. Cases that did something new in a kernel are kept and bred from, and others are aimed at its
// comparisons. The corpus file has the format "attest-corpus" (docs/formats.md).
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/steering.hpp"
#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

class Guidance {
 public:
  // Starts from the corpus in the file, if there is one.
  Guidance(const Generator& generator, std::filesystem::path corpus_path, uint64_t seed);

  // Nothing for a case that is to be drawn afresh.
  std::optional<Genes> parent_for(int64_t index);
  void learn(const TaskResult& result);
  void save() const;

 private:
  struct Lineage {
    std::vector<Genes> corpus;  // oldest first
    std::vector<bool> coverage;
    std::set<std::pair<std::string, std::string>> pairs;
    Steering steering;
  };

  const Generator& generator_;
  std::filesystem::path corpus_path_;
  uint64_t seed_;
  std::map<std::string, Lineage> kernels_;
};

}  // namespace attest
