#include "attest/kernels/engines/exec/tensor_files.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <numeric>
#include <random>
#include <set>

#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::exec {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPage = SparseBuffer::kPageSize;
constexpr uint64_t kWholeFileBytes = uint64_t{16} << 20;
constexpr double kMaxFileFootprint = 0x1p31;

using Page = std::array<std::byte, kPage>;

std::span<std::byte> read_page(const SparseBuffer& buffer, uint64_t page, Page& storage) {
  const std::span bytes = std::span(storage).first(std::min(kPage, buffer.size() - page * kPage));
  buffer.read(page * kPage, bytes);
  return bytes;
}

void add_pages_of_elements(const Layout& layout, std::set<uint64_t>& pages) {
  const int64_t size = size_of(layout.type);
  // Steps of at most a page, and the last column.
  const int64_t step = std::max<int64_t>(kPage / std::max<int64_t>(layout.strides[3] * size, 1), 1);
  for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
    for (int64_t head = 0; head < layout.shape[1]; ++head) {
      for (int64_t row = 0; row < layout.stored_rows(batch); ++row) {
        for (int64_t column = 0; column < layout.shape[3] + step; column += step) {
          pages.insert(layout.offset({batch, head, row, std::min(column, layout.shape[3] - 1)}) * size / kPage);
        }
      }
    }
  }
}

const Layout* output_with(const Problem& problem, Uid uid) {
  for (const Port port : problem.ports(Role::Output)) {
    if (problem.layout(port).uid == uid) return &problem.layout(port);
  }
  return nullptr;
}

fs::path unused_temporary_path() {
  std::random_device random;
  return fs::absolute(fs::temp_directory_path()) / fmt::format("attest-{:08x}{:08x}", random(), random());
}

}  // namespace

std::vector<uint64_t> pages_to_share(const SparseBuffer& buffer, const Layout* output) {
  if (buffer.size() <= kWholeFileBytes) {
    std::vector<uint64_t> all((buffer.size() + kPage - 1) / kPage);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const std::vector<uint64_t> touched = buffer.touched_pages();
  std::set<uint64_t> pages(touched.begin(), touched.end());
  if (output != nullptr) add_pages_of_elements(*output, pages);
  return {pages.begin(), pages.end()};
}

// The will comes first, so that the folder never exists without it.
TensorFiles::Folder::Folder() : path(unused_temporary_path()), will("rm -rf -- \"$1\"", path.string()) {
  if (mkdir(path.c_str(), S_IRWXU) != 0) {
    throw Unsupported(fmt::format("{}: cannot make a temporary folder: {}", path.string(), std::strerror(errno)));
  }
}

TensorFiles::Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

TensorFiles::TensorFiles(const Problem& problem, const TensorData& data) {
  if (footprint(problem) > kMaxFileFootprint)
    throw Unsupported("the tensors are over the 2 GiB that a run may hand over");
  for (const auto& [uid, buffer] : data) {
    const fs::path& path = paths_[uid] = folder_.path / fmt::format("{}.bin", uid);
    std::ofstream file(path, std::ios::binary);
    Page storage;
    for (const uint64_t page : pages_[uid] = pages_to_share(buffer, output_with(problem, uid))) {
      const std::span bytes = read_page(buffer, page, storage);
      file.seekp(static_cast<std::streamoff>(page * kPage));
      file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    }
    file.close();
    if (!file || truncate(path.c_str(), static_cast<off_t>(buffer.size())) != 0) {
      throw Unsupported(fmt::format("{}: cannot write {} bytes; is the disk full?", path.string(), buffer.size()));
    }
  }
}

bool TensorFiles::read_back(Uid uid, SparseBuffer& buffer) const {
  std::ifstream file(paths_.at(uid), std::ios::binary);
  bool changed = false;
  Page before;
  Page after;
  for (const uint64_t page : pages_.at(uid)) {
    const std::span bytes = read_page(buffer, page, before);
    file.seekg(static_cast<std::streamoff>(page * kPage));
    if (!file.read(reinterpret_cast<char*>(after.data()), std::ssize(bytes))) {
      throw EngineFailure(FaultKind::Crash, fmt::format("the engine removed or shortened the file of tensor {}", uid));
    }
    if (std::equal(bytes.begin(), bytes.end(), after.begin())) continue;
    buffer.write(page * kPage, std::span(after).first(bytes.size()));
    changed = true;
  }
  return changed;
}

}  // namespace attest::exec
