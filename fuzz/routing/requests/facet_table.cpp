#include "attest/fuzz/routing/requests/facet_table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "attest/fuzz/routing/requests/parallel.hpp"

namespace attest::routing {
namespace {

using Style = Facet::Style;

// `column` has a value for each request; an invalid request has none, and gets code 0.
template <class Value, class Text>
void fill(FacetColumn& facet, const std::vector<std::optional<Value>>& column, size_t archs, const Text& text) {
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

std::string phrase_of(const FacetColumn& facet, const std::vector<std::string>& chosen) {
  if (facet.style == Style::Flag) return (chosen.front() == "yes" ? "" : "no ") + facet.label;
  const std::vector<std::string>& all = facet.values;
  if (facet.label.ends_with("bound ") && all.front() == "none" && chosen == std::vector(all.begin() + 1, all.end())) {
    return "a " + facet.label.substr(0, facet.label.size() - 1);
  }
  if (facet.style == Style::Number && chosen.size() > 2 && chosen.front() != "none" && chosen.front() != "unset") {
    const auto first = std::search(all.begin(), all.end(), chosen.begin(), chosen.end());
    if (first != all.end()) return fmt::format("{}{} to {}", facet.label, chosen.front(), chosen.back());
  }
  return fmt::format("{}{}", facet.label, fmt::join(chosen, " or "));
}

}  // namespace

FacetTable::FacetTable(const RequestSpace& space, const std::vector<std::string>& archs, int threads) {
  const std::span<const Facet> facets = request_facets();
  std::vector columns(facets.size(), std::vector<std::optional<double>>(space.size()));
  std::vector<Options> options(space.size());
  for_each_index(space.size(), threads, [&](size_t request) {
    const auto problem = space.problem(request);
    if (!problem) return;
    for (size_t index = 0; index < columns.size(); ++index)
      columns[index][request] = facets[index].values(*problem).front();
    options[request] = problem->spec.options;
  });

  facets_.push_back({std::string(kArchKey), "", Style::Word, archs});
  for (uint32_t arch = 0; arch < archs.size(); ++arch) facets_[0].codes.resize((arch + 1) * space.size(), arch);
  for (size_t index = 0; index < columns.size(); ++index) {
    const Facet& facet = facets[index];
    fill(facets_.emplace_back(FacetColumn{facet.key, facet.label, facet.style}), columns[index], archs.size(),
         [&](double value) { return facet.text(value); });
  }

  std::set<std::string> names;
  for (const Options& each : options) {
    for (const auto& [name, value] : each) names.insert(name);
  }
  for (const std::string& name : names) {
    FacetColumn& facet = facets_.emplace_back(FacetColumn{std::string(kOptionPrefix) + name, name + "="});
    std::vector<std::optional<std::string>> column;
    column.reserve(options.size());
    for (const Options& each : options) column.emplace_back(option_text(each, facet.key));
    fill(facet, column, archs.size(), std::identity());
  }
}

size_t FacetTable::general_facets() const {
  return std::ranges::find(facets_, "Skv", &FacetColumn::key) - facets_.begin();
}

std::string FacetTable::phrase(const Condition& condition) const {
  std::vector<std::string> parts;
  for (const Term& term : condition) {
    parts.push_back(phrase_of(*std::ranges::find(facets_, term.key(), &FacetColumn::key), term.values()));
  }
  return parts.empty() ? "every request" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace attest::routing
