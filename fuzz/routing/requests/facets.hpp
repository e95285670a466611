// The properties by which requests are grouped, described and approved, such as Sq or the alignment.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "attest/fuzz/routing/requests/space.hpp"

namespace attest::routing {

// Holds where each named facet has one of its listed values.
using Condition = std::vector<std::pair<std::string, std::vector<std::string>>>;

struct Facet {
  enum class Style { Word, Number, Flag };

  std::string key;    // as in an approvals file
  std::string label;  // stands before a value in a phrase; of a flag, it is the phrase
  Style style = Style::Word;
  std::vector<std::string> values;  // those that occur; numbers ascend
  std::vector<uint32_t> codes;      // per row, an index into values
};

// A row is a request on an architecture: row = arch * space.size() + request.
class FacetTable {
 public:
  FacetTable(const RequestSpace& space, const std::vector<std::string>& archs, int threads);

  const std::vector<Facet>& facets() const { return facets_; }
  // The leading facets say what kind of request it is. The others, such as Skv, can separate requests by accident.
  size_t general_facets() const;
  bool holds(const Condition& condition, size_t row) const;
  std::string phrase(const Condition& condition) const;  // such as "gfx950, Sq=1, top-left, right bound 0"

 private:
  const Facet* find(const std::string& key) const;

  std::vector<Facet> facets_;
};

bool holds(const Condition& condition, const Problem& problem, const std::string& arch);
bool is_facet_key(const std::string& key);

}  // namespace attest::routing
