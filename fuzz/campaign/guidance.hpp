// Steers a campaign: cases that reached a new basic block of a kernel, or brought it a new pair of edges, are kept
// and bred from. The corpus file has the format "attest-corpus" (docs/formats.md).
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

class Guidance {
 public:
  // Starts from the corpus in the file, if there is one.
  Guidance(const Generator& generator, std::filesystem::path corpus_path, uint64_t seed);

  // Nothing for a case that is to be drawn afresh.
  std::optional<Genes> parent_for(int64_t index) const;
  void learn(const TaskResult& result);
  void save() const;

 private:
  struct Lineage {
    std::vector<Genes> corpus;  // oldest first
    std::vector<bool> coverage;
    std::set<std::pair<std::string, std::string>> pairs;
  };

  const Generator& generator_;
  std::filesystem::path corpus_path_;
  uint64_t seed_;
  std::map<std::string, Lineage> kernels_;
};

}  // namespace attest
