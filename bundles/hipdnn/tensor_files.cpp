#include "attest/bundles/hipdnn/tensor_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "attest/bundles/buffer_runs.hpp"
#include "attest/bundles/hipdnn/integers.hpp"
#include "attest/bundles/sources/buffer_plan.hpp"
#include "attest/reference/geometry.hpp"
#include "attest/reference/graph_rules.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::hipdnn {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kBlockBytes = uint64_t{1} << 20;
constexpr uint64_t kMaxFileSize = uint64_t{1} << 33;

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail(const fs::path& path, std::string_view action) {
  const std::string cause = errno != 0 ? std::generic_category().message(errno) : "it ends early";
  throw InputError(fmt::format("{}: cannot {}: {}", path.string(), action, cause));
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

uint64_t size_of_file(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) throw InputError(fmt::format("{}: cannot read: {}", path.string(), error.message()));
  if (size > kMaxFileSize) throw Unsupported(path.string() + ": larger than the limit of 8 GiB");
  return size;
}

void check_size(const fs::path& path, uint64_t wanted) {
  if (const uint64_t size = size_of_file(path); size != wanted) {
    throw InputError(fmt::format("{}: {} bytes, but the tensor spans {}", path.string(), size, wanted));
  }
}

void read_into(const fs::path& path, SparseBuffer& buffer) {
  const Stream stream(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!stream) fail(path, "read");
  std::vector<std::byte> block;
  for (uint64_t offset = 0; offset < buffer.size(); offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, buffer.size() - offset));
    errno = 0;
    if (std::fread(block.data(), 1, block.size(), stream.get()) != block.size()) fail(path, "read");
    write_sparsely(buffer, offset, block);
  }
}

SparseBuffer read_exactly(const fs::path& path, uint64_t bytes) {
  check_size(path, bytes);
  SparseBuffer buffer(bytes);
  read_into(path, buffer);
  return buffer;
}

// Those that have a file.
std::set<Uid> input_uids(const LoadedCase& loaded) {
  const Graph& graph = loaded.spec.graph;
  std::set<Uid> uids;
  for (const Port port : all_ports()) {
    const Tensor* tensor = graph.find(port);
    if (tensor == nullptr) continue;
    if (role_of(port, graph.direction) == Role::Input && !tensor->baked_value && !tensor->alias)
      uids.insert(tensor->uid);
    if (tensor->ragged_offset && !loaded.derived.contains(*tensor->ragged_offset)) uids.insert(*tensor->ragged_offset);
  }
  return uids;
}

std::set<Uid> output_uids(const Graph& graph) {
  std::set<Uid> uids;
  for (const Port port : all_ports()) {
    if (graph.has(port) && role_of(port, graph.direction) == Role::Output) uids.insert(*graph.uid_at(port));
  }
  return uids;
}

// Engines plan their launches from the case, before any tensor exists.
void copy_small_tensors(const std::string& prefix, LoadedCase& loaded) {
  Case& spec = loaded.spec;
  resolve_sizes(spec);
  for (const Uid uid : input_uids(loaded)) {
    const Tensor& tensor = *spec.graph.find(uid);
    const fs::path path = tensor_file(prefix, uid);
    if (holds_integers(spec.graph, tensor)) {
      spec.integers[uid] = read_integers(path, tensor);
    } else if (shape_of(tensor) == Index4{1, 1, 1, 1} && !tensor.ragged_offset) {
      const SparseBuffer scalar = read_exactly(path, size_of(tensor.type));
      spec.recipes[uid] = Recipe::fixed(decode(tensor.type, read_bits(scalar, tensor.type, 0)));
    }
  }
}

// An earlier loader sized a ragged file by offset[B] rather than by its last live row.
bool ends_at_last_offset(const Case& spec, const Tensor& tensor, uint64_t file_bytes) {
  if (!tensor.ragged_offset) return false;
  const double elements =
      static_cast<double>(spec.integers.at(*tensor.ragged_offset).back()) * tensor.ragged_multiplier;
  return elements * size_of(tensor.type) == static_cast<double>(file_bytes);
}

void read_tensor(const fs::path& path, const Tensor& tensor, SparseBuffer& buffer, LoadedCase& loaded) {
  const uint64_t size = size_of_file(path);
  if (size > buffer.size() && ends_at_last_offset(loaded.spec, tensor, size)) {
    loaded.notes.push_back(
        fmt::format("the file of tensor {} ends at offset[B], an older form; rows after the last live one are dropped",
                    tensor.uid));
  } else {
    check_size(path, buffer.size());
  }
  read_into(path, buffer);
}

}  // namespace

fs::path tensor_file(const std::string& prefix, Uid uid) { return fmt::format("{}tensor{}.bin", prefix, uid); }

// A packed page table is as long as its file, so it is read as a dense table of that length.
std::vector<int64_t> read_integers(const fs::path& path, Tensor tensor) {
  if (tensor.ragged_offset) {
    tensor.dims = {1, 1, static_cast<int64_t>(size_of_file(path)) / size_of(tensor.type), 1};
    tensor.strides = {0, 0, 1, 0};
  }
  std::vector<int64_t> values(integer_count(tensor));
  const Layout layout = dense_layout(tensor, path.string());
  const SparseBuffer buffer = read_exactly(path, layout.bytes());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const int64_t offset = layout.row_offset(index / layout.shape[2] % layout.shape[0], 0, index % layout.shape[2]);
    const uint64_t bits = read_bits(buffer, tensor.type, offset);
    values[index] = tensor.type == DataType::Int32 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
  }
  return values;
}

bool has_tensor_files(const std::string& prefix, LoadedCase& loaded) {
  const std::set<Uid> uids = input_uids(loaded);
  const auto exists = [&](Uid uid) { return is_file(tensor_file(prefix, uid)); };
  const auto missing = std::find_if_not(uids.begin(), uids.end(), exists);
  if (missing == uids.end()) return !uids.empty();
  if (std::any_of(uids.begin(), uids.end(), exists)) {
    loaded.notes.push_back(fmt::format("input tensor {} has no .bin file, so none of the files is used", *missing));
  }
  return false;
}

bool has_output_files(const std::string& prefix, const Graph& graph) {
  return std::ranges::any_of(output_uids(graph), [&](Uid uid) { return is_file(tensor_file(prefix, uid)); });
}

void require_all_files_or_none(const std::string& prefix, const LoadedCase& loaded) {
  std::set<Uid> uids = input_uids(loaded);
  uids.merge(output_uids(loaded.spec.graph));
  std::vector<std::string> missing;
  for (const Uid uid : uids) {
    if (const fs::path path = tensor_file(prefix, uid); !is_file(path)) missing.push_back(path.string());
  }
  if (missing.empty() || missing.size() == uids.size()) return;
  throw InputError(
      fmt::format("{}: missing, though the bundle's other tensors have their files", fmt::join(missing, ", ")));
}

void read_tensor_files(const std::string& prefix, LoadedCase& loaded) {
  copy_small_tensors(prefix, loaded);
  const Problem problem = resolve(loaded.spec);
  TensorData& inputs = loaded.inputs.emplace(blank_buffers(problem));
  for (const auto& [uid, plan] : plan_buffers(problem)) {
    const Tensor& tensor = *problem.graph().find(uid);
    const fs::path path = tensor_file(prefix, uid);
    if (tensor.baked_value) {
      write_bits(inputs.at(uid), tensor.type, 0, *tensor.baked_value);
    } else if (loaded.derived.contains(uid)) {
      inputs.at(uid).write(0, std::as_bytes(std::span(loaded.spec.integers.at(uid))));
    } else if (plan.role == Role::Input) {
      read_tensor(path, tensor, inputs.at(uid), loaded);
    } else if (is_file(path)) {
      read_tensor(path, tensor, loaded.outputs.try_emplace(uid, plan.bytes, plan.poison).first->second, loaded);
    }
  }
}

void write_tensor_file(const fs::path& path, const SparseBuffer& buffer) {
  if (buffer.size() > kMaxFileSize) throw Unsupported(path.string() + ": it would be larger than the limit of 8 GiB");
  replace_file(path, [&](const fs::path& temporary) {
    const Stream stream(std::fopen(temporary.c_str(), "wbe"), std::fclose);
    if (!stream) fail(path, "write");
    std::vector<std::byte> block;
    for (uint64_t offset = 0; offset < buffer.size(); offset += kBlockBytes) {
      block.resize(std::min(kBlockBytes, buffer.size() - offset));
      buffer.read(offset, block);
      if (std::fwrite(block.data(), 1, block.size(), stream.get()) != block.size()) fail(path, "write");
    }
    if (std::fflush(stream.get()) != 0) fail(path, "write");
  });
}

}  // namespace attest::hipdnn
