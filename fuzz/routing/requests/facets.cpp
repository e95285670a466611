#include "attest/fuzz/routing/requests/facets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "attest/fuzz/routing/requests/meaning.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"

namespace attest::routing {
namespace {

using Style = Facet::Style;

constexpr std::string_view kArch = "arch";
constexpr std::string_view kOptionPrefix = "option.";
constexpr int64_t kUnset = INT64_MIN;

// Values are measured as integers, and only the distinct ones are turned into text.
struct Measure {
  std::string key;
  std::string label;
  Style style;
  std::function<int64_t(const Problem&)> of;
  std::function<std::string(int64_t)> text;
};

Measure number(const char* key, const char* label, std::function<int64_t(const Problem&)> of) {
  return {key, label, Style::Number, std::move(of),
          [](int64_t value) { return value == kUnset ? "none" : std::to_string(value); }};
}

Measure word(const char* key, std::vector<std::string> words, std::function<int64_t(const Problem&)> of) {
  return {key, "", Style::Word, std::move(of), [words = std::move(words)](int64_t value) { return words.at(value); }};
}

Measure flag(std::string_view key, std::string_view label, std::function<int64_t(const Problem&)> of) {
  return {std::string(key), std::string(label), Style::Flag, std::move(of),
          [](int64_t value) { return value != 0 ? "yes" : "no"; }};
}

int64_t layout_of(const Problem& problem) {
  const Tensor& q = problem.tensor(Port::Q);
  if (!q.ragged_offset && q.strides[2] > q.strides[0]) return 2;
  return q.strides[2] > q.strides[1] ? 1 : 0;
}

int64_t storage_of(const Problem& problem) {
  const Layout& q = problem.layout(Port::Q);
  const Layout& k = problem.layout(Port::K);
  if (problem.has(Port::PageTableK) || problem.has(Port::PageTableV)) return q.storage == Storage::Ragged ? 4 : 3;
  if (q.storage == Storage::Ragged || k.storage == Storage::Ragged) return 2;
  return q.lengths.empty() && k.lengths.empty() ? 0 : 1;
}

int64_t size_of_largest(const Problem& problem) {
  const uint64_t bytes = std::max(problem.layout(Port::Q).bytes(), problem.layout(Port::K).bytes());
  return std::min<uint64_t>(bytes >> 31, 2);
}

Band active_band(const Problem& problem) {
  return without_idle_bounds(problem.band, problem.max_queries, problem.max_keys);
}

// Where two facets separate requests equally well, the earlier one is named.
std::vector<Measure> make_measures() {
  using P = const Problem&;
  std::vector<Measure> measures{
      word("direction", {"forward", "backward"}, [](P p) { return p.is_backward(); }),
      {"type", "", Style::Word, [](P p) { return static_cast<int64_t>(p.layout(Port::Q).type); },
       [](int64_t type) { return std::string(name_of(static_cast<DataType>(type))); }},
      word("storage", {"dense", "padded", "ragged", "paged", "ragged-paged"}, storage_of),
      word("layout", {"bhsd", "bshd", "sbhd"}, layout_of),
      number("Sq", "Sq=", [](P p) { return p.max_queries; }),
      word("lengths", {"Sq<Skv", "Sq=Skv", "Sq>Skv"},
           [](P p) { return (p.max_queries >= p.max_keys) + (p.max_queries > p.max_keys); }),
      word("alignment", {"top-left", "bottom-right"}, [](P p) { return static_cast<int64_t>(p.band.diagonal); }),
      number("left_bound", "left bound ", [](P p) { return p.band.left.value_or(kUnset); }),
      number("right_bound", "right bound ", [](P p) { return p.band.right.value_or(kUnset); }),
      flag("left_bound_hides", "keys hidden on the left", [](P p) { return active_band(p).left.has_value(); }),
      flag("right_bound_hides", "keys hidden on the right", [](P p) { return active_band(p).right.has_value(); }),
      word("flag", {"no deprecated flag", "causal_mask", "causal_mask_bottom_right"},
           [](P p) { return p.attributes().causal_mask + 2 * p.attributes().causal_mask_bottom_right; }),
      word("size", {"under 2 GiB", "2 to 4 GiB", "4 GiB or more"}, size_of_largest),
      number("Skv", "Skv=", [](P p) { return p.max_keys; }),
      number("B", "B=", [](P p) { return p.batches; }),
      number("Dqk", "Dqk=", [](P p) { return p.qk_dim; }),
      number("Dv", "Dv=", [](P p) { return p.v_dim; }),
      number("group", "Hq/Hk=", [](P p) { return p.q_heads / p.k_heads; }),
      number("Hq", "Hq=", [](P p) { return p.q_heads; }),
      number("page_size", "page size ",
             [](P p) { return p.has(Port::PageTableK) ? p.layout(Port::K).page_size : kUnset; }),
      flag("left_bound_written", "left_bound attribute", [](P p) { return p.attributes().left_bound.has_value(); }),
      flag("right_bound_written", "right_bound attribute", [](P p) { return p.attributes().right_bound.has_value(); }),
      {"scale", "scale ", Style::Word,
       [](P p) { return p.attributes().scale ? std::bit_cast<int32_t>(*p.attributes().scale) : kUnset; },
       [](int64_t bits) {
         return bits == kUnset ? "unset" : fmt::format("{}", std::bit_cast<float>(static_cast<int32_t>(bits)));
       }},
  };
  for (const Feature feature : all_features()) {
    if (feature < Feature::Stats && feature != Feature::PackedTable && feature != Feature::UnequalKvHeads) continue;
    measures.push_back(
        flag(name_of(feature), name_of(feature), [feature](P p) { return features_of(p).has(feature); }));
  }
  return measures;
}

const std::vector<Measure>& measures() {
  static const std::vector<Measure> kMeasures = make_measures();
  return kMeasures;
}

const Measure* find_measure(const std::string& key) {
  const auto found = std::find_if(measures().begin(), measures().end(), [&](auto& each) { return each.key == key; });
  return found != measures().end() ? &*found : nullptr;
}

std::string option_text(const Options& options, const std::string& key) {
  const auto found = options.find(key.substr(kOptionPrefix.size()));
  return found != options.end() ? found->second : "unset";
}

// `column` has a value for each request; an invalid request has none, and gets code 0.
template <class Value, class Text>
void fill(Facet& facet, const std::vector<std::optional<Value>>& column, size_t archs, const Text& text) {
  std::map<Value, uint32_t> codes;
  for (const auto& value : column) {
    if (value) codes.try_emplace(*value);
  }
  for (auto& [value, code] : codes) {
    code = facet.values.size();
    facet.values.push_back(text(value));
  }
  facet.codes.reserve(archs * column.size());
  for (size_t arch = 0; arch < archs; ++arch) {
    for (const auto& value : column) facet.codes.push_back(value ? codes[*value] : 0);
  }
}

bool contains(const std::vector<std::string>& values, const std::string& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

std::string phrase_of(const Facet& facet, const std::vector<std::string>& chosen) {
  if (facet.style == Style::Flag) return (chosen.front() == "yes" ? "" : "no ") + facet.label;
  const std::vector<std::string>& all = facet.values;
  if (facet.label.ends_with("bound ") && all.front() == "none" && chosen == std::vector(all.begin() + 1, all.end())) {
    return "a " + facet.label.substr(0, facet.label.size() - 1);
  }
  if (facet.style == Style::Number && chosen.size() > 2 && chosen.front() != "none") {
    const auto first = std::search(all.begin(), all.end(), chosen.begin(), chosen.end());
    if (first != all.end()) return fmt::format("{}{} to {}", facet.label, chosen.front(), chosen.back());
  }
  return fmt::format("{}{}", facet.label, fmt::join(chosen, " or "));
}

}  // namespace

FacetTable::FacetTable(const RequestSpace& space, const std::vector<std::string>& archs, int threads) {
  std::vector columns(measures().size(), std::vector<std::optional<int64_t>>(space.size()));
  std::vector<Options> options(space.size());
  for_each_index(space.size(), threads, [&](size_t request) {
    const auto problem = space.problem(request);
    if (!problem) return;
    for (size_t index = 0; index < columns.size(); ++index) columns[index][request] = measures()[index].of(*problem);
    options[request] = problem->spec.options;
  });

  facets_.push_back({std::string(kArch), "", Style::Word, archs});
  for (uint32_t arch = 0; arch < archs.size(); ++arch) facets_[0].codes.resize((arch + 1) * space.size(), arch);
  for (size_t index = 0; index < columns.size(); ++index) {
    const Measure& measure = measures()[index];
    fill(facets_.emplace_back(Facet{measure.key, measure.label, measure.style}), columns[index], archs.size(),
         measure.text);
  }
  std::set<std::string> names;
  for (const Options& each : options) {
    for (const auto& [name, value] : each) names.insert(name);
  }
  for (const std::string& name : names) {
    Facet& facet = facets_.emplace_back(Facet{std::string(kOptionPrefix) + name, name + "="});
    std::vector<std::optional<std::string>> column;
    column.reserve(options.size());
    for (const Options& each : options) column.emplace_back(option_text(each, facet.key));
    fill(facet, column, archs.size(), std::identity());
  }
}

const Facet* FacetTable::find(const std::string& key) const {
  const auto found = std::find_if(facets_.begin(), facets_.end(), [&](const Facet& each) { return each.key == key; });
  return found != facets_.end() ? &*found : nullptr;
}

size_t FacetTable::general_facets() const { return find("Skv") - facets_.data(); }

bool FacetTable::holds(const Condition& condition, size_t row) const {
  return std::all_of(condition.begin(), condition.end(), [&](const auto& term) {
    const Facet* facet = find(term.first);
    return contains(term.second, facet != nullptr ? facet->values[facet->codes[row]] : "unset");
  });
}

std::string FacetTable::phrase(const Condition& condition) const {
  std::vector<std::string> parts;
  for (const auto& [key, values] : condition) parts.push_back(phrase_of(*find(key), values));
  return parts.empty() ? "every request" : fmt::format("{}", fmt::join(parts, ", "));
}

bool holds(const Condition& condition, const Problem& problem, const std::string& arch) {
  return std::all_of(condition.begin(), condition.end(), [&](const auto& term) {
    const auto& [key, values] = term;
    if (const Measure* measure = find_measure(key)) return contains(values, measure->text(measure->of(problem)));
    return contains(values, key == kArch ? arch : option_text(problem.spec.options, key));
  });
}

bool is_facet_key(const std::string& key) {
  return key == kArch || key.starts_with(kOptionPrefix) || find_measure(key) != nullptr;
}

}  // namespace attest::routing
