#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "attest/reference/support/last_will.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest::exec {

// What another process is given of a buffer: all of a small one, and of a large one only the pages that hold elements.
// `output` is its layout if it is an output, whose elements are yet to be written.
std::vector<uint64_t> pages_to_share(const SparseBuffer& buffer, const Layout* output);

// A problem's buffers as sparse files in a temporary folder, for an engine that runs the graph itself.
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
