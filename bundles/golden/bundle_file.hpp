// A bundle as an HDF5 file (docs/bundles.md).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "attest/bundles/golden/bundle.hpp"

namespace attest {

inline constexpr std::string_view kBundleExtension = ".h5";

// Replaces the file atomically, and returns the content hash.
std::string write_bundle(const std::filesystem::path& path, const Bundle& bundle);

// A part of the file that fails its checksum or its hash.
struct Damage {
  enum class Part { Input, Values, Other };

  Part part;
  std::string message;
  bool is_readable = true;  // it passes HDF5's checksums, so it was rewritten rather than hit by a fault
};

struct StoredBundle {
  Bundle bundle;  // without error terms if they are of another version
  std::string content_hash;
  std::vector<Damage> damage;
};

// Throws InputError for a file that is no bundle, or too damaged to be laid out as one.
StoredBundle inspect_bundle(const std::filesystem::path& path);

// Throws InputError for any damage.
StoredBundle read_bundle(const std::filesystem::path& path);

// The same, ready to judge an engine with.
LoadedCase load_bundle(const std::filesystem::path& path);

// The content hash of the file at `path`, if it is whole and this version of attest made it from this very case.
std::optional<std::string> hash_if_up_to_date(const std::filesystem::path& path, const LoadedCase& loaded);

}  // namespace attest
