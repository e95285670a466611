#include "attest/oracles/probes/mask_probe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "attest/oracles/oracle.hpp"
#include "attest/oracles/probes/mask_explanation.hpp"

namespace attest {
namespace {

constexpr double kMaxPairs = 1 << 28;  // a byte each

Recipe indicator(int64_t first, std::optional<int64_t> batch = std::nullopt) {
  return {.kind = Recipe::Kind::Indicator, .first_row = first, .batch = batch};
}

std::map<Port, Recipe> probe_recipes(bool backward, const Recipe& revealing) {
  std::map<Port, Recipe> recipes{{Port::K, Recipe::uniform(-1, 1)}, {Port::V, Recipe::uniform(-1, 1)}};
  recipes[backward ? Port::DO : Port::V] = revealing;
  for (const Port port : {Port::Q, Port::Bias, Port::Sink}) recipes[port] = Recipe::fixed(0);
  for (const Port port : {Port::DropoutMask, Port::DropoutScale, Port::DropoutScaleInv, Port::DescaleQ, Port::DescaleK,
                          Port::DescaleV, Port::ScaleS, Port::DescaleS}) {
    recipes[port] = Recipe::fixed(1);
  }
  recipes[Port::ScaleO] = Recipe::fixed(128);  // keeps 1 / keys within the range of fp8
  return recipes;
}

Case probe_of(Case spec, const Recipe& revealing) {
  Attributes& attributes = spec.graph.attributes;
  attributes.alibi_mask = false;
  if (attributes.dropout_probability) attributes.dropout_probability = 0;
  for (const auto& [port, recipe] : probe_recipes(spec.graph.direction == Direction::Backward, revealing)) {
    if (spec.graph.has(port)) spec.recipes[*spec.graph.uid_at(port)] = recipe;
  }
  return spec;
}

// At most `most` of [0, count), evenly spread from the first to the last.
std::set<int64_t> spread_over(int64_t count, int64_t most) {
  const int64_t chosen = std::min(count, std::max<int64_t>(most, 2));
  std::set<int64_t> indices;
  for (int64_t at = 0; at < chosen; ++at) indices.insert(at * (count - 1) / std::max<int64_t>(chosen - 1, 1));
  return indices;
}

// An element of the revealing output on which the engine and the oracle disagree.
struct Difference {
  Index4 at;
  MaskCell cell;

  bool operator==(const Difference&) const = default;
};

// "Slices" cut the keys of a forward problem and the queries of a backward one; "rows" are the output's.
class Prober {
 public:
  Prober(const Case& spec, const ProbeRunner& run)
      : problem_(resolve(spec)),
        run_(run),
        output_(problem_.is_backward() ? Port::DV : Port::O),
        sliced_(problem_.is_backward() ? problem_.queries : problem_.keys),
        heads_(problem_.layout(output_).shape[1]),
        width_(problem_.v_dim) {}

  std::optional<MaskDiagnosis> diagnose(int max_runs) {
    double pairs = 0;
    for (int64_t b = 0; b < problem_.batches; ++b) pairs += 1.0 * heads_ * problem_.queries[b] * problem_.keys[b];
    if (pairs == 0 || pairs > kMaxPairs) return std::nullopt;
    for (int64_t batch = 0; batch < problem_.batches; ++batch) {
      const int64_t queries = problem_.queries[batch];
      const int64_t keys = problem_.keys[batch];
      for (int64_t head = 0; head < heads_; ++head) {
        masks_.push_back({batch, head, queries, keys, queries, keys, std::vector<MaskCell>(queries * keys)});
      }
    }
    if (!passes_controls()) return std::nullopt;

    std::optional<MaskDiagnosis> diagnosis = across_batches(problem_.batches > 1 ? max_runs / 3 : 0);
    if (!diagnosis) diagnosis = within_batches(max_runs - runs_ - 1);
    if (diagnosis) diagnosis->runs = runs_;
    return diagnosis;
  }

 private:
  using Reading = std::optional<std::vector<Difference>>;  // nothing if the outputs are no mask

  // With `record`, also notes every pair that the run reveals.
  Reading read(const Recipe& revealing, bool record = false) {
    ++runs_;
    const Problem probe = resolve(probe_of(problem_.spec, revealing));
    const std::optional<TensorData> data = run_(probe);
    if (!data) return std::nullopt;
    const Expected expected = fast_oracle(probe, *data, {.error_terms = false});
    const ExpectedTensor& wanted = expected.outputs.at(output_);
    const Layout& layout = probe.layout(output_);
    const double faintest = 4 * format_of(layout.type).smallest_subnormal();

    std::vector<Difference> differences;
    std::vector<double> actual(width_);
    bool is_mask = true;
    wanted.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      if (row >= layout.live_rows(batch)) return;
      read_row(layout, data->at(layout.uid), batch, head, row, actual);
      for (int64_t x = 0; x < width_; ++x) {
        const double weight = wanted.row(position)[x];
        is_mask = is_mask && std::isfinite(actual[x]) && actual[x] >= 0 && (weight == 0 || weight >= faintest);
        const MaskCell cell = weight != 0 ? (actual[x] != 0 ? MaskCell::Visible : MaskCell::Missing)
                                          : (actual[x] != 0 ? MaskCell::Extra : MaskCell::Hidden);
        if (is_wrong(cell)) differences.push_back({{batch, head, row, x}, cell});
        const int64_t index = revealing.first_row + x;
        if (!record || index >= sliced_[batch]) continue;
        MaskPicture& mask = masks_[batch * heads_ + head];
        (problem_.is_backward() ? mask.at(index, row) : mask.at(row, index)) = cell;
      }
    });
    return is_mask ? Reading(std::move(differences)) : std::nullopt;
  }

  // Whatever the mask, zeros must give zeros, and ones must give rows that are zero throughout or nowhere.
  bool passes_controls() {
    const Reading zeros = read(Recipe::fixed(0));
    const Reading ones = zeros && zeros->empty() ? read(Recipe::fixed(1)) : std::nullopt;
    if (!ones) return false;
    for (int64_t index = 0; index < std::ssize(*ones); ++index) {
      if ((*ones)[index].at[3] != index % width_) return false;
    }
    return std::ssize(*ones) % width_ == 0;
  }

  // A wrong mask stays with its key when the slice moves by a column; a fault of the output's columns does not.
  bool follows_the_key(Recipe revealing, Difference difference) {
    const int64_t column = (difference.at[3] + (width_ / 2 | 1)) % width_;
    revealing.first_row += difference.at[3] - column;
    difference.at[3] = column;
    const Reading moved = read(revealing);
    return moved && std::ranges::find(*moved, difference) != moved->end();
  }

  // Sequences are most often confused where they meet, so this looks at the two ends of each.
  std::optional<MaskDiagnosis> across_batches(int max_runs) {
    if (max_runs == 0) return std::nullopt;
    for (const int64_t source : spread_over(problem_.batches, max_runs / 2)) {
      if (sliced_[source] == 0) continue;
      for (const int64_t first : std::set<int64_t>{0, std::max<int64_t>(0, sliced_[source] - width_)}) {
        const Recipe revealing = indicator(first, source);
        Reading differences = read(revealing);
        if (!differences) return std::nullopt;
        std::erase_if(*differences, [&](const Difference& difference) { return difference.at[0] == source; });
        if (!differences->empty()) return describe_leak(revealing, *differences);
      }
    }
    return std::nullopt;
  }

  // The picture has the reader's rows against the slice of the other batch.
  MaskDiagnosis describe_leak(const Recipe& revealing, const std::vector<Difference>& differences) const {
    const Index4& first = differences.front().at;
    const int64_t rows = problem_.layout(output_).live_rows(first[0]);
    const int64_t queries = problem_.is_backward() ? sliced_[*revealing.batch] : rows;
    const int64_t keys = problem_.is_backward() ? rows : sliced_[*revealing.batch];
    MaskPicture mask{first[0], first[1], queries, keys, queries, keys, std::vector(queries * keys, MaskCell::Hidden)};
    std::set<int64_t> indices;
    for (const auto& [at, cell] : differences) {
      const int64_t index = std::min(revealing.first_row + at[3], sliced_[*revealing.batch] - 1);
      if (at[0] != first[0] || at[1] != first[1]) continue;
      indices.insert(index);
      (problem_.is_backward() ? mask.at(index, at[2]) : mask.at(at[2], index)) = cell;
    }
    const bool one = indices.size() == 1;
    const std::string_view what = problem_.is_backward() ? (one ? "query" : "queries") : (one ? "key" : "keys");
    const std::string_view at_least = std::ssize(indices) == width_ ? "at least " : "";
    return describe({"other batch", fmt::format("batch {} reads {}{} {} of batch {}", first[0], at_least,
                                                indices.size(), what, *revealing.batch)},
                    mask, revealing);
  }

  std::optional<MaskDiagnosis> within_batches(int max_runs) {
    const int64_t longest = *std::ranges::max_element(sliced_);
    std::optional<std::pair<Recipe, Difference>> first;
    for (const int64_t slice : spread_over((longest + width_ - 1) / width_, max_runs)) {
      const Recipe revealing = indicator(slice * width_);
      const Reading differences = read(revealing, true);
      if (!differences) return std::nullopt;
      for (const Difference& difference : *differences) {
        // No key has a 1 in this column, so it cannot come from a mask.
        if (revealing.first_row + difference.at[3] >= sliced_[difference.at[0]]) return std::nullopt;
      }
      if (!first && !differences->empty()) first = {revealing, differences->front()};
    }
    // An output of nothing but zeros says nothing about the mask.
    const auto shows_a_key = [](const MaskPicture& mask) { return std::ranges::any_of(mask.cells, is_observed); };
    if (!first || std::ranges::none_of(masks_, shows_a_key)) return std::nullopt;
    const auto& [revealing, difference] = *first;
    const std::optional<MaskExplanation> explanation = explain_masks(masks_, problem_.band);
    if (!explanation || !follows_the_key(revealing, difference)) return std::nullopt;
    return describe(*explanation, masks_[difference.at[0] * heads_ + difference.at[1]], revealing);
  }

  MaskDiagnosis describe(MaskExplanation explanation, const MaskPicture& mask, const Recipe& revealing) const {
    return {.summary = std::move(explanation.sentence),
            .topic = std::move(explanation.topic),
            .picture = shrunk(mask, 64, 64),
            .drawing = draw(shrunk(mask, 16, 64)),
            .probe = probe_of(problem_.spec, revealing)};
  }

  Problem problem_;
  const ProbeRunner& run_;
  Port output_;
  std::vector<int64_t> sliced_;  // its length per batch
  int64_t heads_;
  int64_t width_;
  std::vector<MaskPicture> masks_;
  int runs_ = 0;
};

}  // namespace

Case as_mask_probe(Case spec, int64_t first) { return probe_of(std::move(spec), indicator(first)); }

std::optional<MaskDiagnosis> diagnose_mask(const Case& spec, const ProbeRunner& run, int max_runs) {
  // An explanation is another band, and first keys make none.
  if (band_of(spec.graph.attributes).first_keys > 0) return std::nullopt;
  return Prober(spec, run).diagnose(max_runs);
}

}  // namespace attest
