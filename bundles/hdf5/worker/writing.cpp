#include <libdeflate.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "worker.hpp"

namespace attest::hdf5 {
namespace {

constexpr std::string_view kWrite = "write";
constexpr int kDeflateLevel = 1;  // mantissas are noise, so more effort gains next to nothing
// A dataset of fixed size has an index entry for every chunk, stored or not.
constexpr uint64_t kMaxFixedChunks = 256;

// As HDF5's filter computes it: over big-endian 16-bit words, with 65535 standing for a multiple of itself.
uint32_t fletcher32(std::span<const uint8_t> bytes) {
  uint64_t low = 0;
  uint64_t high = 0;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    low += bytes[at] << 8 | (at + 1 < bytes.size() ? bytes[at + 1] : 0);
    high += low;
  }
  const auto fold = [](uint64_t sum) { return static_cast<uint32_t>(sum == 0 ? 0 : (sum - 1) % 65535 + 1); };
  return fold(high) << 16 | fold(low);
}

// Shuffle, deflate and Fletcher-32, applied here because libdeflate is much faster than the zlib inside HDF5.
std::vector<uint8_t> filtered(std::span<const uint8_t> bytes, size_t element_bytes) {
  static const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(kDeflateLevel), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  std::vector<uint8_t> shuffled(bytes.size());
  const size_t count = bytes.size() / element_bytes;
  for (size_t byte = 0; byte < element_bytes; ++byte) {
    for (size_t index = 0; index < count; ++index) shuffled[byte * count + index] = bytes[index * element_bytes + byte];
  }
  std::vector<uint8_t> packed(libdeflate_zlib_compress_bound(compressor.get(), bytes.size()));
  packed.resize(
      libdeflate_zlib_compress(compressor.get(), shuffled.data(), shuffled.size(), packed.data(), packed.size()));
  const uint32_t checksum = fletcher32(packed);
  for (int shift = 0; shift < 32; shift += 8) packed.push_back(checksum >> shift & 0xFF);
  return packed;
}

// Strings have a fixed length, because HDF5 keeps the others in a heap that has no checksum.
void write_attributes(hid_t object, const JsonField& attributes) {
  const Handle scalar(H5Screate(H5S_SCALAR), kWrite);
  for (const auto& [name, value] : attributes.members()) {
    const std::string text = value.is_string() ? value.string() : "";
    const int64_t number = value.is_string() ? 0 : value.integer();
    const Handle type(H5Tcopy(value.is_string() ? H5T_C_S1 : H5T_STD_I64LE), kWrite);
    if (value.is_string()) check(H5Tset_size(type, text.size() + 1), kWrite);
    const Handle attribute(H5Acreate2(object, name.c_str(), type, scalar, H5P_DEFAULT, H5P_DEFAULT), kWrite);
    check(H5Awrite(attribute, type, value.is_string() ? static_cast<const void*>(text.c_str()) : &number), kWrite);
  }
}

class DatasetWriter {
 public:
  DatasetWriter(hid_t file, const JsonField& request)
      : shape_(read_shape(request)),
        grid_(shape_),
        fill_(request.at("fill").integer()),
        dataset_(create(file, request.at("name").string())) {
    write_attributes(dataset_, request.at("attributes"));
  }

  void receive_chunk(uint64_t index) const {
    const ChunkGrid::Chunk chunk = grid_.chunk(index);
    std::vector<uint8_t> bytes(grid_.full_bytes(), fill_);
    receive_bytes(std::span(bytes).first(chunk.bytes));
    const std::vector<uint8_t> packed = filtered(bytes, shape_.element_bytes());
    check(H5Dwrite_chunk(dataset_, H5P_DEFAULT, 0, sizes(chunk.start).data(), packed.size(), packed.data()), kWrite);
  }

  void close() { check(H5Dclose(dataset_.release()), kWrite); }

 private:
  Handle create(hid_t file, const std::string& name) const {
    const int rank = static_cast<int>(shape_.dims.size());
    std::vector<hsize_t> limits = sizes(shape_.dims);
    if (grid_.count() == 0 || grid_.count() > kMaxFixedChunks) limits[0] = H5S_UNLIMITED;
    const Handle space(H5Screate_simple(rank, sizes(shape_.dims).data(), limits.data()), kWrite);
    const Handle type = type_named(shape_.type);
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE), kWrite);
    check(H5Pset_chunk(creation, rank, sizes(grid_.full_extent()).data()), kWrite);
    check(H5Pset_shuffle(creation), kWrite);
    check(H5Pset_deflate(creation, kDeflateLevel), kWrite);
    check(H5Pset_fletcher32(creation), kWrite);
    check(H5Pset_fill_value(creation, type, std::vector(shape_.element_bytes(), fill_).data()), kWrite);
    const Handle linking(H5Pcreate(H5P_LINK_CREATE), kWrite);
    check(H5Pset_create_intermediate_group(linking, 1), kWrite);
    return {H5Dcreate2(file, name.c_str(), type, space, linking, creation, H5P_DEFAULT), kWrite};
  }

  Shape shape_;
  ChunkGrid grid_;
  uint8_t fill_;
  Handle dataset_;
};

}  // namespace

void serve_writes(const std::string& path) {
  const Handle access = file_access();
  // The structures of HDF5 1.10 all carry checksums, and every later version reads them.
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110), kWrite);
  // Never closed after a failure, when closing can crash: the file is thrown away.
  const hid_t file = check(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), kWrite);
  std::optional<DatasetWriter> dataset;
  while (const auto request = receive()) {
    if (const auto chunk = request->find("chunk")) {
      dataset.value().receive_chunk(chunk->unsigned_integer());
      continue;
    }
    if (dataset) dataset->close();
    if (const auto root = request->find("root")) {
      write_attributes(file, *root);
      check(H5Fclose(file), kWrite);
      return send({{"done", true}});
    }
    dataset.emplace(file, *request);
  }
}

}  // namespace attest::hdf5
