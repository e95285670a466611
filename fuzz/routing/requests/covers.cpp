// Sequential covering: grow a rule by the term with the best information gain until it admits no outsider, drop the
// terms that later ones made needless, widen the rest, and start again on the members that are left.
#include "attest/fuzz/routing/requests/covers.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <numeric>
#include <set>

namespace attest::routing {
namespace {

using Rows = std::vector<size_t>;
using Allowed = std::vector<bool>;       // per value of a facet
using Rule = std::map<size_t, Allowed>;  // by the facet's position

size_t count_of(const Allowed& allowed) { return std::count(allowed.begin(), allowed.end(), true); }

struct Test {
  size_t facet = 0;
  Allowed allowed;
  double gain = 0;
};

class Learner {
 public:
  // It may use only the first `facets` of the table.
  Learner(const FacetTable& table, size_t facets, const Rows& outsiders)
      : table_(table), facets_(facets), outsiders_(outsiders) {}

  // One for all the members if there is an exact one, else the best start.
  Cover best_cover(const Rows& members, bool must_cover_all) const {
    Cover whole = cover(enclose(members), members);
    if (whole.exact || must_cover_all) return whole;
    Cover part = cover(grow(members), members);
    return part.exact ? part : whole;
  }

 private:
  Rule grow(const Rows& members) const {
    Rule rule;
    Rows inside = members;
    for (Rows outside = outsiders_; !outside.empty();) {
      const auto term = best_term(inside, outside);
      if (!term) break;
      rule[term->facet] = term->allowed;
      inside = matching(rule, inside);
      outside = matching(rule, outside);
    }
    simplify(rule, members);
    return rule;
  }

  // The narrowest rule that admits all the members.
  Rule enclose(const Rows& members) const {
    Rule rule;
    for (size_t facet = 0; facet < facets_; ++facet) {
      const std::vector<double> counts = histogram(facet, members);
      if (std::count(counts.begin(), counts.end(), 0) > 0) rule[facet].assign(counts.begin(), counts.end());
    }
    simplify(rule, members);
    return rule;
  }

  Cover cover(const Rule& rule, const Rows& members) const {
    Cover made{.rows = matching(rule, members), .exact = matching(rule, outsiders_).empty()};
    for (const auto& [position, allowed] : rule) {
      const FacetColumn& facet = table_.facets()[position];
      std::vector<std::string> values;
      const std::vector<double> occurring = histogram(position, made.rows);
      for (size_t code = 0; code < allowed.size(); ++code) {
        if (occurring[code] > 0) values.push_back(facet.values[code]);
      }
      made.condition.emplace_back(facet.key, std::move(values));
    }
    made.phrase = made.exact ? table_.phrase(made.condition) : "some of: " + table_.phrase(made.condition);
    return made;
  }

  Rows matching(const Rule& rule, Rows rows) const {
    for (const auto& term : rule) {
      const std::vector<uint32_t>& codes = table_.facets()[term.first].codes;
      std::erase_if(rows, [&](size_t row) { return !term.second[codes[row]]; });
    }
    return rows;
  }

  std::vector<double> histogram(size_t position, const Rows& rows) const {
    const FacetColumn& facet = table_.facets()[position];
    std::vector<double> counts(facet.values.size());
    for (const size_t row : rows) ++counts[facet.codes[row]];
    return counts;
  }

  // The best set of a facet's values is a prefix of them in the order of their share of members.
  std::optional<Test> best_term(const Rows& inside, const Rows& outside) const {
    const auto outsiders = static_cast<double>(outside.size());
    const double prior = std::log(inside.size() / (inside.size() + outsiders));
    std::optional<Test> best;
    for (size_t facet = 0; facet < facets_; ++facet) {
      if (table_.facets()[facet].values.size() < 2) continue;
      const std::vector<double> in = histogram(facet, inside);
      const std::vector<double> out = histogram(facet, outside);
      std::vector<size_t> order(in.size());
      std::iota(order.begin(), order.end(), 0);
      std::erase_if(order, [&](size_t code) { return in[code] == 0; });
      std::sort(order.begin(), order.end(),
                [&](size_t a, size_t b) { return std::pair(in[b] * out[a], a) < std::pair(in[a] * out[b], b); });

      Allowed allowed(in.size());
      double kept = 0;
      double admitted = 0;
      for (const size_t code : order) {
        allowed[code] = true;
        kept += in[code];
        admitted += out[code];
        const double gain = kept * (std::log(kept / (kept + admitted)) - prior);
        const bool better =
            !best || gain > best->gain || (gain == best->gain && count_of(allowed) < count_of(best->allowed));
        if (admitted < outsiders && better) best = Test{facet, allowed, gain};
      }
    }
    return best;
  }

  // Admits more members and no more outsiders.
  void simplify(Rule& rule, const Rows& members) const {
    const size_t admitted = matching(rule, outsiders_).size();
    // Terms that list many values are tried first, and so are dropped where a shorter one does their work.
    std::set<std::pair<size_t, size_t>, std::greater<>> order;
    for (const auto& [facet, allowed] : rule) order.emplace(count_of(allowed), facet);
    for (const auto& [values, facet] : order) {
      auto term = rule.extract(facet);
      const Rows outside = matching(rule, outsiders_);
      if (outside.size() == admitted) continue;
      const std::vector<double> in = histogram(facet, matching(rule, members));
      const std::vector<double> out = histogram(facet, outside);
      for (size_t code = 0; code < in.size(); ++code) {
        if (in[code] > 0 && out[code] == 0) term.mapped()[code] = true;
      }
      rule.insert(std::move(term));
    }
  }

  const FacetTable& table_;
  size_t facets_;
  const Rows& outsiders_;
};

Rows without(const Rows& rows, const Rows& removed) {
  Rows rest;
  std::set_difference(rows.begin(), rows.end(), removed.begin(), removed.end(), std::back_inserter(rest));
  return rest;
}

}  // namespace

std::vector<Cover> find_covers(const FacetTable& table, const Rows& members, const Rows& universe) {
  const Rows outsiders = without(universe, members);
  const Learner general(table, table.general_facets(), outsiders);
  const Learner any(table, table.facets().size(), outsiders);
  std::vector<Cover> covers;
  for (Rows left = members; !left.empty(); left = without(left, covers.back().rows)) {
    const bool last = covers.size() + 1 == kMaxCovers;
    Cover plain = general.best_cover(left, last);
    Cover other = plain.exact && plain.rows == left ? plain : any.best_cover(left, last);
    covers.push_back(plain.exact && (!other.exact || plain.rows.size() >= other.rows.size()) ? plain : other);
  }
  return covers;
}

}  // namespace attest::routing
