// The .bin files of a hipDNN bundle: each is the memory image of one tensor.
#pragma once

#include <filesystem>
#include <string>

#include "attest/bundles/sources/loaded_case.hpp"

namespace attest::hipdnn {

// `prefix` is "folder/Name." for a single graph and "folder/" for a sweep's case.
std::filesystem::path tensor_file(const std::string& prefix, Uid uid);

// Whether every input has its file. If only some do, a note says which one is missing.
bool has_tensor_files(const std::string& prefix, LoadedCase& loaded);

// Fills the inputs and the outputs that have a file, and copies lengths, offsets, tables and scalars to the case.
void read_tensor_files(const std::string& prefix, LoadedCase& loaded);

void write_tensor_file(const std::filesystem::path& path, const SparseBuffer& buffer);

}  // namespace attest::hipdnn
