#include "attest/fuzz/generator/genes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace attest {
namespace {

constexpr std::array<std::string_view, kSizeCount> kSizeNames{"queries", "keys",       "batches",     "kv_heads",
                                                              "group",   "left_bound", "right_bound", "page_size"};
constexpr int64_t kLargestSize = int64_t{1} << 24;

}  // namespace

Sizes sizes_of(const Problem& problem) {
  const auto bound = [](const std::optional<int64_t>& given) { return given > 0 && given < kLargestSize ? *given : 0; };
  return {problem.queries.front(),
          problem.keys.front(),
          problem.batches,
          problem.k_heads,
          problem.q_heads / problem.k_heads,
          bound(problem.attributes().left_bound),
          bound(problem.attributes().right_bound),
          problem.layout(Port::K).page_size};
}

int64_t limit_of(Size size, const Space& space, const Sizes& sizes) {
  constexpr int64_t kLargestPage = 1024;
  switch (size) {
    case kBatches:
      return space.max_batches;
    case kKvHeads:
      return space.max_heads / sizes[kGroupSize];
    case kGroupSize:
      return space.max_heads / sizes[kKvHeads];
    case kPageSize:
      return kLargestPage;
    default:
      return space.max_length;
  }
}

Sizes read_sizes(const JsonField& field) {
  Sizes sizes{};
  for (const auto& [name, value] : field.members()) {
    const auto found = std::ranges::find(kSizeNames, name);
    if (found == kSizeNames.end()) value.fail("no size has this name");
    sizes[found - kSizeNames.begin()] = value.integer(1, kLargestSize);
  }
  return sizes;
}

Json sizes_to_json(const Sizes& sizes) {
  Json json = Json::object();
  for (size_t size = 0; size < sizes.size(); ++size) {
    if (sizes[size] != 0) json[kSizeNames[size]] = std::min(sizes[size], kLargestSize);
  }
  return json;
}

// Without pins, genes are stored as their seeds alone.
Genes read_genes(const JsonField& field) {
  const std::vector<JsonField> seeds = (field.is_array() ? field : field.at("seeds")).items();
  Genes genes{.pins = field.is_array() ? Sizes() : read_sizes(field.at("pins"))};
  for (size_t part = 0; part < std::min(genes.seeds.size(), seeds.size()); ++part)
    genes.seeds[part] = seeds[part].unsigned_integer();
  return genes;
}

Json genes_to_json(const Genes& genes) {
  if (genes.pins == Sizes()) return genes.seeds;
  return {{"seeds", genes.seeds}, {"pins", sizes_to_json(genes.pins)}};
}

}  // namespace attest
