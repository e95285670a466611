// Finds cases on disk: case files, recipe files, HDF5 bundles, hipDNN's graphs and sweeps, and folders of them.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "attest/bundles/sources/loaded_case.hpp"

namespace attest {

// A case that has been found and not yet read. It may be kept, and loaded later on any thread.
struct CaseEntry {
  std::string label;                 // a path that names this case alone: FILE, or FILE#ID in a sweep or recipe file
  std::filesystem::path name;        // relative and without an extension, for files made from the case
  std::function<LoadedCase()> load;  // throws InputError, InvalidGraph or Unsupported
  bool is_hdf5 = false;              // the label is then the file's path
};

struct SkipCounts {
  int64_t other_operations = 0;
  int64_t unrelated_files = 0;  // JSON that is neither a graph nor a file of attest's
};

// Visits folders recursively, in sorted order. Whatever is wrong with a path or a file becomes an entry whose
// load() throws, so the walk goes on. What a folder skips is an error when it is named directly.
SkipCounts walk_cases(const std::vector<std::string>& paths, const LoadOptions& options,
                      const std::function<void(const CaseEntry&)>& visit);

}  // namespace attest
