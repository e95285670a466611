// Where the parts of a bundle lie in its HDF5 file, and how they are hashed (docs/bundles.md).
#pragma once

#include <map>
#include <string>

#include "attest/bundles/golden/bundle.hpp"
#include "attest/bundles/hdf5/dataset.hpp"
#include "attest/bundles/sources/buffer_plan.hpp"

namespace attest::bundle_layout {

inline constexpr std::string_view kFormat = "attest-bundle";
inline constexpr int kVersion = 1;

struct Slot {
  std::string name;
  hdf5::Shape shape;
  uint8_t fill;
};

Slot input_slot(const BufferPlan& plan);
Slot values_slot(const Problem& problem, Port port);
Slot mask_slot(const Problem& problem, Port port);
Slot term_slot(const Problem& problem, Port port, std::string_view term, bool per_row);

// Between an ExpectedTensor's arrays, which hold its judged rows one after another, and a dataset of logical shape.
SparseBuffer scatter_rows(const Slot& slot, const std::vector<RowRange>& rows, std::span<const std::byte> packed);
void gather_rows(const Slot& slot, const std::vector<RowRange>& rows, const SparseBuffer& dataset,
                 std::span<std::byte> packed);

SparseBuffer values_dataset(const Problem& problem, Port port, const ExpectedTensor& tensor);
SparseBuffer mask_dataset(const Problem& problem, Port port);

std::string text_hash(std::string_view text);
std::string dataset_hash(const hdf5::Shape& shape, const SparseBuffer& bytes);

// The hashes of a file's parts, by dataset or attribute name.
class PartHashes {
 public:
  void add(const std::string& name, const std::string& hash);
  std::string content() const;  // the graph, the inputs and the values
  std::string rest() const;     // the case, the provenance, the masks and the error terms

 private:
  std::map<std::string, std::string> content_;
  std::map<std::string, std::string> rest_;
};

}  // namespace attest::bundle_layout
