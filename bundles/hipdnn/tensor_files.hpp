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

bool has_output_files(const std::string& prefix, const Graph& graph);

// Throws InputError if some tensors have their file and others do not.
void require_all_files_or_none(const std::string& prefix, const LoadedCase& loaded);

std::vector<int64_t> read_integers(const std::filesystem::path& path, Tensor tensor);

// Fills the inputs and the outputs that have a file, and copies lengths, offsets, tables and scalars to the case.
void read_tensor_files(const std::string& prefix, LoadedCase& loaded);

void write_tensor_file(const std::filesystem::path& path, const SparseBuffer& buffer);

}  // namespace attest::hipdnn
