// The facets of every request of a space, by which requests are grouped and described.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/routing/requests/space.hpp"
#include "attest/fuzz/triage/condition.hpp"

namespace attest::routing {

struct FacetColumn {
  std::string key;
  std::string label;
  Facet::Style style = Facet::Style::Word;
  std::vector<std::string> values;  // those that occur; numbers ascend
  std::vector<uint32_t> codes;      // per row, an index into values
};

// A row is a request on an architecture: row = arch * space.size() + request.
class FacetTable {
 public:
  FacetTable(const RequestSpace& space, const std::vector<std::string>& archs, int threads);

  const std::vector<FacetColumn>& facets() const { return facets_; }
  // The leading facets say what kind of request it is. The others, such as Skv, can separate requests by accident.
  size_t general_facets() const;

  std::string phrase(const Condition& condition) const;  // such as "gfx950, Sq=1, top-left, right bound 0"

 private:
  std::vector<FacetColumn> facets_;
};

}  // namespace attest::routing
