#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "attest/reference/support/last_will.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest::exec {

// A problem's buffers as files in a temporary folder, for an engine that runs the graph itself. A small buffer is
// written whole. A large one is a sparse file with only the pages that hold elements.
class TensorFiles {
 public:
  TensorFiles(const Problem& problem, const TensorData& data);  // throws Unsupported if they are too large
  TensorFiles(const TensorFiles&) = delete;
  TensorFiles& operator=(const TensorFiles&) = delete;

  const std::map<Uid, std::filesystem::path>& paths() const { return paths_; }

  // Takes over what the engine wrote, and says whether there was anything. Throws EngineFailure if the file has gone
  // or shrunk.
  bool read_back(Uid uid, SparseBuffer& buffer) const;

 private:
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;
    ~Folder();
    std::filesystem::path path;
    LastWill will;
  };

  Folder folder_;
  std::map<Uid, std::filesystem::path> paths_;
  std::map<Uid, std::vector<uint64_t>> pages_;
};

}  // namespace attest::exec
