// An HDF5 file of numeric datasets and scalar attributes, reached through the attest-hdf5 worker (worker/main.cpp),
// so that a crash or a hang inside HDF5 is only an InputError here.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "attest/bundles/hdf5/dataset.hpp"
#include "attest/reference/sparse_buffer.hpp"
#include "attest/reference/support/process.hpp"

namespace attest::hdf5 {

class Worker {
 public:
  // `label` names the file in messages.
  Worker(const std::string& mode, const std::filesystem::path& path, std::string label);

  void send(const Json& message, std::string_view bytes = {});
  JsonField receive();
  std::string receive_bytes(size_t count);
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  [[noreturn]] void fail_on_silence();

  std::string label_;
  ChildProcess process_;
};

class Reader {
 public:
  struct Entry {
    Shape shape;
    JsonField attributes;
  };
  struct Contents {
    SparseBuffer bytes;
    std::vector<ChunkGrid::Chunk> unreadable;  // these failed their checksum, and read as the fill
  };

  explicit Reader(const std::filesystem::path& path);

  const JsonField& attributes() const { return attributes_; }  // of the root
  const std::map<std::string, Entry>& datasets() const { return datasets_; }

  // The most that a file of this size can decompress to.
  uint64_t capacity() const { return capacity_; }

  // The caller has checked the dataset's shape. `fill` is the byte that is expected where nothing is stored.
  Contents read(const std::string& name, uint8_t fill);

 private:
  Worker worker_;
  JsonField listing_;
  JsonField attributes_;
  std::map<std::string, Entry> datasets_;
  uint64_t capacity_;
  uint64_t received_ = 0;
};

// Attributes are JSON objects of integers and strings.
class Writer {
 public:
  Writer(const std::filesystem::path& path, const std::string& label) : worker_("write", path, label) {}

  // The buffer's poison, which must be one repeated byte, becomes the fill value.
  void add(const std::string& name, const Shape& shape, const SparseBuffer& bytes, const Json& attributes);
  void finish(const Json& root_attributes);

 private:
  Worker worker_;
};

}  // namespace attest::hdf5
