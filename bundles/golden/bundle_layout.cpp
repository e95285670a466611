#include "attest/bundles/golden/bundle_layout.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "attest/bundles/buffer_runs.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::bundle_layout {
namespace {

constexpr uint8_t kNanFill = 0xFF;

// HDF5 has no bfloat16 or fp8, so these are stored as their bits.
std::string storage_type(DataType type) {
  const bool is_ieee = type == DataType::Half || type == DataType::Float || type == DataType::Double;
  const bool is_signed = type == DataType::Int8 || type == DataType::Int32 || type == DataType::Int64;
  return fmt::format("{}{}", is_ieee ? 'f' : is_signed ? 'i' : 'u', size_of(type));
}

Slot output_slot(const Problem& problem, Port port, std::string_view part, const char* type, size_t rank,
                 uint8_t fill) {
  const Index4& shape = problem.layout(port).shape;
  return {fmt::format("/expected/{}/{}", name_of(port), part), {type, {shape.begin(), shape.begin() + rank}}, fill};
}

// Calls visit(offset in the dataset, offset in the packed rows, bytes).
template <class Visit>
void for_each_run(const Slot& slot, const std::vector<RowRange>& rows, Visit visit) {
  const std::vector<int64_t>& dims = slot.shape.dims;
  const uint64_t row_bytes = slot.shape.element_bytes() * (dims.size() == 4 ? dims[3] : 1);
  uint64_t packed = 0;
  for (const RowRange& range : rows) {
    const uint64_t bytes = (range.end - range.begin) * row_bytes;
    visit(((range.batch * dims[1] + range.head) * dims[2] + range.begin) * row_bytes, packed, bytes);
    packed += bytes;
  }
}

std::string listing_hash(const std::map<std::string, std::string>& parts) {
  Hasher hasher;
  for (const auto& [name, hash] : parts) hasher.add(fmt::format("{} {}\n", name, hash));
  return hasher.hex();
}

}  // namespace

Slot input_slot(const BufferPlan& plan) {
  const auto elements = static_cast<int64_t>(plan.bytes / size_of(plan.type));
  return {"/inputs/" + plan.name, {storage_type(plan.type), {elements}}, static_cast<uint8_t>(plan.poison)};
}

Slot values_slot(const Problem& problem, Port port) { return output_slot(problem, port, "values", "f8", 4, kNanFill); }

Slot mask_slot(const Problem& problem, Port port) { return output_slot(problem, port, "must_write", "u1", 3, 0); }

Slot term_slot(const Problem& problem, Port port, std::string_view term, bool per_row) {
  return output_slot(problem, port, fmt::format("terms/{}", term), "f4", per_row ? 3 : 4, 0);
}

SparseBuffer scatter_rows(const Slot& slot, const std::vector<RowRange>& rows, std::span<const std::byte> packed) {
  SparseBuffer dataset(slot.shape.bytes(), slot.fill == 0 ? 0 : ~uint64_t{0});
  for_each_run(slot, rows,
               [&](uint64_t to, uint64_t from, uint64_t bytes) { dataset.write(to, packed.subspan(from, bytes)); });
  return dataset;
}

void gather_rows(const Slot& slot, const std::vector<RowRange>& rows, const SparseBuffer& dataset,
                 std::span<std::byte> packed) {
  for_each_run(slot, rows,
               [&](uint64_t from, uint64_t to, uint64_t bytes) { dataset.read(from, packed.subspan(to, bytes)); });
}

SparseBuffer values_dataset(const Problem& problem, Port port, const ExpectedTensor& tensor) {
  // The sign and payload of a computed NaN vary with the processor.
  std::vector<double> values = tensor.values;
  for (double& value : values) value = std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value;
  return scatter_rows(values_slot(problem, port), tensor.rows, std::as_bytes(std::span(values)));
}

SparseBuffer mask_dataset(const Problem& problem, Port port) {
  const std::vector<RowRange> rows = judged_rows(problem, port);
  size_t count = 0;
  for (const RowRange& range : rows) count += range.end - range.begin;
  return scatter_rows(mask_slot(problem, port), rows, std::vector(count, std::byte{1}));
}

std::string text_hash(std::string_view text) { return Hasher().add(text).hex(); }

std::string dataset_hash(const hdf5::Shape& shape, const SparseBuffer& bytes) {
  Hasher hasher;
  hasher.add(describe(shape));
  for (const uint64_t page : filled_pages(bytes)) {
    hasher.add(std::as_bytes(std::span(&page, 1))).add(page_bytes(bytes, page));
  }
  return hasher.hex();
}

void PartHashes::add(const std::string& name, const std::string& hash) {
  const bool is_content = name == "graph" || name.starts_with("/inputs/") || name.ends_with("/values");
  (is_content ? content_ : rest_)[name] = hash;
}

std::string PartHashes::content() const { return listing_hash(content_); }
std::string PartHashes::rest() const { return listing_hash(rest_); }

}  // namespace attest::bundle_layout
