// An engine's answers to a whole space, and their file: format "attest-routes" (docs/routing.md).
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "attest/fuzz/routing/record/answer.hpp"
#include "attest/fuzz/routing/requests/space.hpp"

namespace attest::routing {

using EngineSource = std::function<std::shared_ptr<const Engine>(const std::string& arch)>;

struct Sweep {
  std::string arch;
  std::vector<Answer> answers;  // in the order of the space
  // The hash of each kernel that the engine declares, whether or not a request of the space reaches it.
  std::map<std::string, std::string> binaries;
  std::optional<std::map<std::string, std::string>> files;  // Engine::unreached_files(); version 1 has none

  int64_t served() const;
};

struct Record {
  std::string engine;  // as on the command line
  std::shared_ptr<const RequestSpace> space;
  std::vector<Sweep> sweeps;

  std::vector<std::string> archs() const;
  // Keeps these sweeps, in this order. Throws InputError, naming `source`, if one is missing.
  void select(const std::vector<std::string>& archs, const std::string& source);
};

Record record_routes(const std::string& name, const EngineSource& engines, const std::vector<std::string>& archs,
                     std::shared_ptr<const RequestSpace> space, int threads);

// The engine that a record names, if it is one of attest's own and still gives the recorded answers. Otherwise the
// source throws Unsupported. `record` must outlive it.
EngineSource recorded_engine(const Record& record, int threads);

void save_record(const std::filesystem::path& path, const Record& record, int threads);
Record load_record(const std::filesystem::path& path, int threads);

// Whether the file starts as a record does.
bool is_record_file(const std::filesystem::path& path);

}  // namespace attest::routing
