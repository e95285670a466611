#include "attest/fuzz/campaign/guidance.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/reference/support/files.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-corpus";
constexpr int kVersion = 2;
constexpr size_t kKeptPerKernel = 64;
constexpr double kSteeredShare = 0.4;
constexpr double kBredShare = 0.2;

}  // namespace

Guidance::Guidance(const Generator& generator, std::filesystem::path corpus_path, uint64_t seed)
    : generator_(generator), corpus_path_(std::move(corpus_path)), seed_(seed) {
  if (!std::filesystem::exists(corpus_path_)) return;
  const JsonField document = JsonField::load(corpus_path_);
  document.format_version(kFormat, kVersion);
  for (const auto& [kernel, entries] : document.at("kernels").members()) {
    for (const JsonField& entry : entries.items()) kernels_[kernel].corpus.push_back(read_genes(entry));
  }
}

std::optional<Genes> Guidance::parent_for(int64_t index) {
  const auto found = kernels_.find(generator_.aim_of(index).name);
  Random random(derive_seed(~seed_, index));
  const double choice = random.unit();
  if (found == kernels_.end() || choice >= kSteeredShare + kBredShare) return std::nullopt;
  if (choice < kSteeredShare) return found->second.steering.propose(generator_.space(), random);
  if (found->second.corpus.empty()) return std::nullopt;
  // Late entries hold what took long to reach, so they are preferred.
  const std::vector<Genes>& corpus = found->second.corpus;
  const int64_t first = random.between(0, std::ssize(corpus) - 1);
  Genes parent = corpus[random.between(first, std::ssize(corpus) - 1)];
  for (int64_t& pin : parent.pins) pin = random.chance(0.65) ? pin : 0;
  return parent;
}

void Guidance::learn(const TaskResult& result) {
  if (!is_judged(result.outcome.verdict)) return;
  const std::string& kernel = generator_.aim_of(result.task.index).name;
  Lineage& lineage = kernels_[kernel];
  const auto blocks = result.outcome.checked.coverage.find(kernel);
  bool is_novel = blocks != result.outcome.checked.coverage.end() && add_coverage(lineage.coverage, blocks->second);
  is_novel |= lineage.steering.learn(result.genes, result.sizes, result.values);
  for (auto first = result.edges.begin(); first != result.edges.end(); ++first) {
    for (auto second = first; second != result.edges.end(); ++second)
      is_novel |= lineage.pairs.emplace(*first, *second).second;
  }
  if (!is_novel) return;
  // Dropping a seeded one of the older half lets some old entries last for many runs.
  if (lineage.corpus.size() >= kKeptPerKernel) {
    lineage.corpus.erase(lineage.corpus.begin() +
                         static_cast<int64_t>(scramble(result.genes.seeds[0]) % (kKeptPerKernel / 2)));
  }
  lineage.corpus.push_back(result.genes);
}

void Guidance::save() const {
  Json json = {{"format", kFormat}, {"version", kVersion}, {"kernels", Json::object()}};
  for (const auto& [kernel, lineage] : kernels_) {
    Json& corpus = json["kernels"][kernel] = Json::array();
    for (const Genes& genes : lineage.corpus) corpus.push_back(genes_to_json(genes));
  }
  write_file(corpus_path_, pretty_json(json));
}

}  // namespace attest
