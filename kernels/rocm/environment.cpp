#include "attest/kernels/rocm/environment.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "attest/kernels/rocm/wire.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::rocm {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStandin = "libamdhip64.so.7";

std::string variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

fs::path cache_folder() {
  const std::string usual = variable("XDG_CACHE_HOME", variable("HOME", ".") + "/.cache") + "/attest";
  return fs::absolute(variable("ATTEST_CACHE", usual));
}

// A wheel can hold no links, and copies of the stand-in would each keep their own state. So its folder is mirrored
// in the cache, with the links.
fs::path with_links(const fs::path& home, const fs::path& package) {
  fs::path mirror = cache_folder() / "homes" / short_hash(home.string(), 16);
  const auto link = [&](const fs::path& name, const fs::path& target) {
    std::error_code error;
    fs::create_directories((mirror / name).parent_path(), error);
    if (!error) fs::create_symlink(target, mirror / name, error);
    if (error && error != std::errc::file_exists) {
      throw Unsupported(
          fmt::format("{}: {}; set ATTEST_CACHE to a folder that you can write to", mirror.string(), error.message()));
    }
  };
  for (const fs::path& part : fs::directory_iterator(home)) {
    if (part.filename() != "lib" && part.filename() != "python") {
      link(part.filename(), part);
      continue;
    }
    for (const fs::path& file : fs::directory_iterator(part)) link(part.filename() / file.filename(), file);
  }
  for (const std::string version : {"", ".5", ".6"}) link("lib/libamdhip64.so" + version, kStandin);
  link("python/attest", package);
  return mirror;
}

// Near the running program, as installed or built; else where it was built.
fs::path find_home() {
  const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& home : {beside / ATTEST_INSTALLED_ROCM, beside / "rocm", fs::path(ATTEST_BUILT_ROCM)}) {
    if (fs::exists(home / "lib/libamdhip64.so")) return fs::canonical(home);
    if (fs::exists(home / "lib" / kStandin)) return with_links(fs::canonical(home), beside / "../../attest");
  }
  throw Unsupported(fmt::format("the HIP stand-in is not installed: {} is missing",
                                (beside / ATTEST_INSTALLED_ROCM / "lib" / kStandin).lexically_normal().string()));
}

std::string prepended(const char* name, const std::string& first) {
  const std::string rest = variable(name);
  return fmt::format("{}={}{}{}", name, first, rest.empty() ? "" : ":", rest);
}

}  // namespace

std::vector<std::string> in_environment(const std::vector<std::string>& command, const Architecture& arch,
                                        const std::string& socket) {
  const fs::path home = find_home();
  std::error_code ignored;
  std::vector<std::string> words{
      "env", fmt::format("{}={}", kSocketVariable, socket), fmt::format("{}={}", kArchVariable, arch.name),
      fmt::format("ATTEST_COMPUTE_UNITS={}", arch.compute_units),
      "ATTEST_REAL_ROCM=" + variable("ATTEST_REAL_ROCM", variable("ROCM_PATH", "/opt/rocm")),
      "ATTEST_PYTHON=" + variable("ATTEST_PYTHON", "python3"), "ATTEST_CACHE=" + cache_folder().string(),
      "PYTHONPYCACHEPREFIX=" + (cache_folder() / "pycache").string(), "ROCM_PATH=" + home.string(),
      "ROCM_HOME=" + home.string(), "HIP_PATH=" + home.string(),
      "TRITON_LIBHIP_PATH=" + (home / "lib/libamdhip64.so").string(),
      // The LLVM that built attest serves if the user has no other.
      prepended("PATH", home / "bin") + (fs::exists(ATTEST_BUILT_LLVM, ignored) ? ":" ATTEST_BUILT_LLVM : ""),
      prepended("PYTHONPATH", home / "python"), prepended("LD_LIBRARY_PATH", home / "lib"),
      // A search path is not enough: a program may name the folder of a real runtime.
      prepended("LD_PRELOAD", home.string().find(' ') == std::string::npos ? home / "lib" / kStandin : kStandin)};
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

std::vector<std::string> python_module(const std::string& module, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {variable("ATTEST_PYTHON", "python3"), "-P", "-m", module});
  return arguments;
}

const Architecture& architecture_to_stand_in_for(const std::string& name) {
  if (const Architecture* found = find_architecture(name)) return *found;
  throw InputError(fmt::format("unknown architecture '{}': the HIP stand-in serves {}", name, architecture_names()));
}

}  // namespace attest::rocm
