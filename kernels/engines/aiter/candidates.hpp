#pragma once

#include <algorithm>
#include <vector>

namespace attest::aiter {

// The rows of a table that may still serve a problem. Narrowing them one column at a time lets a decline name the
// first column that nothing matches.
template <class Row>
class Candidates {
 public:
  explicit Candidates(const std::vector<Row>& table) {
    rows_.reserve(table.size());
    for (const Row& row : table) rows_.push_back(&row);
  }

  const std::vector<const Row*>& rows() const { return rows_; }

  // False, with nothing dropped, if no row matches.
  template <class Predicate>
  bool keep(const Predicate& matches) {
    const auto differs = [&](const Row* row) { return !matches(*row); };
    if (std::all_of(rows_.begin(), rows_.end(), differs)) return false;
    std::erase_if(rows_, differs);
    return true;
  }

 private:
  std::vector<const Row*> rows_;
};

// Null if no row names that file.
template <class Row>
const Row* find_kernel(const std::vector<Row>& table, const std::string& name) {
  const auto found = std::ranges::find_if(table, [&](const Row& row) { return row.kernel->name() == name; });
  return found != table.end() ? &*found : nullptr;
}

}  // namespace attest::aiter
