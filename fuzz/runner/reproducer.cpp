#include "attest/fuzz/runner/reproducer.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

std::filesystem::path reproducer_path(std::filesystem::path case_path) {
  return case_path.replace_extension(".repro.py");
}

bool save_reproducer(const std::filesystem::path& path, const Case& spec, const Engine& engine,
                     const std::string& seen) {
  // A finding stands without its script. As JSON, an engine's words cannot drive the terminal.
  const auto excuse = [](const std::exception& error) {
    fmt::print(stderr, "attest: a case has no script: {}\n", compact_json(error.what()));
  };
  std::string script;
  try {
    script = engine.reproducer(resolve(spec), seen);
  } catch (const InvalidGraph&) {
    script.clear();  // host code is never given such a graph
  } catch (const Unsupported& error) {
    excuse(error);
  } catch (const EngineFailure& error) {
    excuse(error);
  }
  std::error_code absent;
  if (script.empty()) std::filesystem::remove(path, absent);
  if (!script.empty()) write_file(path, script);
  return !script.empty();
}

}  // namespace attest
