// AITER's prebuilt attention kernels, launched as AITER launches them (docs/aiter.md).
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "attest/kernels/engine.hpp"

namespace attest {

class AiterEngine : public Engine {
 public:
  // The names of all files in the folders of the families that it serves.
  virtual std::vector<std::string> code_objects() const = 0;
  // What a kernel of its tables rounds, whoever launches it on the problem.
  virtual std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const = 0;
};

// `dir` is AITER's hsa/ folder. Throws InputError if it is not one, if a table is malformed, or if a code object
// that a table names is missing.
std::unique_ptr<AiterEngine> open_aiter_engine(const std::filesystem::path& dir, const std::string& arch);

}  // namespace attest
