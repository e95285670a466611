#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "worker.hpp"

namespace attest::hdf5 {
namespace {

constexpr size_t kMaxObjects = 1024;
constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr std::string_view kReadMetadata = "read it; its metadata is damaged";

[[noreturn]] void refuse(const std::string& name, std::string_view what) {
  throw std::runtime_error(fmt::format("{} {}, which a bundle may not", name, what));
}

Json read_attribute(hid_t object, const std::string& name) {
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT), kReadMetadata);
  const Handle type(H5Aget_type(attribute), kReadMetadata);
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute), kReadMetadata)) != 1) return nullptr;
  if (H5Tget_class(type) == H5T_INTEGER) {
    int64_t value = 0;
    check(H5Aread(attribute, H5T_NATIVE_INT64, &value), kReadMetadata);
    return value;
  }
  if (H5Tget_class(type) != H5T_STRING) return nullptr;
  if (H5Tis_variable_str(type) > 0) {
    char* text = nullptr;
    check(H5Aread(attribute, type, static_cast<void*>(&text)), kReadMetadata);
    const std::unique_ptr<char, herr_t (*)(void*)> owner(text, H5free_memory);
    return text != nullptr ? text : "";
  }
  if (H5Tget_size(type) > kMaxTextBytes) refuse("the attribute " + name, "is longer than 64 MiB");
  std::string text(H5Tget_size(type), '\0');
  check(H5Aread(attribute, type, text.data()), kReadMetadata);
  return text.substr(0, text.find('\0'));
}

// One that is neither an integer nor a string reads as null.
Json read_attributes(hid_t object) {
  std::vector<std::string> names;
  const auto note = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* list) -> herr_t {
    auto& seen = *static_cast<std::vector<std::string>*>(list);
    seen.emplace_back(name);
    return seen.size() > kMaxObjects ? 1 : 0;
  };
  if (check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &names), kReadMetadata) > 0) {
    refuse("an object", fmt::format("has over {} attributes", kMaxObjects));
  }
  Json attributes = Json::object();
  for (const std::string& name : names) attributes[name] = read_attribute(object, name);
  return attributes;
}

// No link is followed before all are known to stay inside the file.
std::vector<std::string> list_objects(hid_t file) {
  using Links = std::vector<std::pair<std::string, H5L_type_t>>;
  Links links;
  const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* info, void* list) -> herr_t {
    auto& seen = *static_cast<Links*>(list);
    seen.emplace_back(std::string("/") + name, info->type);
    return seen.size() > kMaxObjects ? 1 : 0;
  };
  if (check(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, note, &links), kReadMetadata) > 0) {
    refuse("the file", fmt::format("has over {} objects", kMaxObjects));
  }
  std::vector<std::string> names;
  for (const auto& [name, type] : links) {
    if (type != H5L_TYPE_HARD) refuse(name, type == H5L_TYPE_SOFT ? "is a soft link" : "is an external link");
    names.push_back(name);
  }
  return names;
}

void check_storage(hid_t dataset, const std::string& name) {
  const Handle creation(H5Dget_create_plist(dataset), kReadMetadata);
  if (H5Pget_layout(creation) == H5D_VIRTUAL) refuse(name, "is a virtual dataset");
  if (H5Pget_external_count(creation) != 0) refuse(name, "uses external storage");
  const int filters = check(H5Pget_nfilters(creation), kReadMetadata);
  for (int index = 0; index < filters; ++index) {
    const H5Z_filter_t filter = H5Pget_filter2(creation, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_FLETCHER32) {
      refuse(name, fmt::format("uses filter {}, a plugin or another beyond shuffle, deflate and Fletcher-32", filter));
    }
  }
}

Shape shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset), kReadMetadata);
  std::vector<hsize_t> dims(check(H5Sget_simple_extent_ndims(space), kReadMetadata));
  check(H5Sget_simple_extent_dims(space, dims.data(), nullptr), kReadMetadata);
  return {name_of_type(Handle(H5Dget_type(dataset), kReadMetadata)), {dims.begin(), dims.end()}};
}

Json list_datasets(hid_t file) {
  Json datasets = Json::array();
  for (const std::string& name : list_objects(file)) {
    const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT), fmt::format("open {}; it is damaged", name));
    if (H5Iget_type(object) != H5I_DATASET) continue;
    check_storage(object, name);  // first, because asking a virtual dataset for its size opens its sources
    datasets.push_back(shape_to_json(shape_of(object)));
    datasets.back().update({{"name", name}, {"attributes", read_attributes(object)}});
  }
  return datasets;
}

// Whether the chunks that are not stored can be left out: they are attest's own, and read as `fill`.
bool can_skip_chunks(hid_t dataset, hid_t type, const ChunkGrid& grid, uint8_t fill) {
  const Handle creation(H5Dget_create_plist(dataset), kReadMetadata);
  std::vector<hsize_t> extent(grid.full_extent().size());
  std::vector<uint8_t> value(H5Tget_size(type));
  return H5Pget_layout(creation) == H5D_CHUNKED &&
         H5Pget_chunk(creation, static_cast<int>(extent.size()), extent.data()) >= 0 &&
         extent == sizes(grid.full_extent()) && H5Pget_fill_value(creation, type, value.data()) >= 0 &&
         value == std::vector(value.size(), fill);
}

bool is_stored(hid_t dataset, const ChunkGrid::Chunk& chunk) {
  hsize_t bytes = 0;
  return H5Dget_chunk_storage_size(dataset, sizes(chunk.start).data(), &bytes) >= 0 && bytes > 0;
}

void send_dataset(hid_t file, const JsonField& request) {
  const std::string name = request.at("name").string();
  const std::string action = fmt::format("read {}; its index is damaged", name);
  const Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT), action);
  const Handle type(H5Dget_type(dataset), action);
  const Handle space(H5Dget_space(dataset), action);
  const ChunkGrid grid(shape_of(dataset));
  const bool sparse = can_skip_chunks(dataset, type, grid, request.at("fill").integer());
  hsize_t left = grid.count();
  if (sparse && left > 0) check(H5Dget_num_chunks(dataset, space, &left), action);

  std::vector<uint8_t> bytes;
  for (uint64_t index = 0; index < grid.count() && left > 0; ++index) {
    const ChunkGrid::Chunk chunk = grid.chunk(index);
    if (sparse && !is_stored(dataset, chunk)) continue;
    --left;
    const std::vector<hsize_t> extent = sizes(chunk.extent);
    const Handle memory(H5Screate_simple(static_cast<int>(extent.size()), extent.data(), nullptr), action);
    check(H5Sselect_hyperslab(space, H5S_SELECT_SET, sizes(chunk.start).data(), nullptr, extent.data(), nullptr),
          action);
    bytes.assign(chunk.bytes, 0);
    if (H5Dread(dataset, type, memory, space, H5P_DEFAULT, bytes.data()) < 0) {
      send({{"chunk", index}, {"unreadable", true}});
    } else {
      send({{"chunk", index}}, bytes);
    }
  }
  send({{"done", true}});
}

}  // namespace

void serve_reads(const std::string& path) {
  std::error_code error;
  const uint64_t file_bytes = std::filesystem::file_size(path, error);
  if (error) throw std::runtime_error("cannot read: " + error.message());
  const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, file_access()),
                    "open it; it is damaged, cut short or not HDF5");
  const Json attributes = read_attributes(file);
  const Json datasets = list_datasets(file);
  send({{"file_bytes", file_bytes}, {"attributes", attributes}, {"datasets", datasets}});
  while (const auto request = receive()) send_dataset(file, *request);
}

}  // namespace attest::hdf5
