// The files of other libraries are read by those libraries, so this command is Python's.
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "attest/reference/support/error.hpp"
#include "commands.hpp"

namespace attest::cli {
namespace {

// An installed package has its own `attest`, which never comes here for this command. A build folder has a copy.
Exit run_judge(std::vector<std::string> words) {
  const std::filesystem::path package = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "python";
  if (std::filesystem::exists(package / "attest_native")) {
    setenv("PYTHONPATH", package.c_str(), 1);
    words.insert(words.begin(), {ATTEST_BUILT_PYTHON, "-P", "-m", "attest", "judge"});
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execv(arguments.front(), arguments.data());
  }
  throw Unsupported(
      "judge needs the Python package: run `pip install .` in the checkout, and use the `attest` that it installs");
}

}  // namespace

void declare_judge(Command& root) {
  root.subcommand("judge", "Judge tensors that were saved from a real run, as .npy, .npz, .safetensors or .pt")
      .action_on_words(run_judge);
}

}  // namespace attest::cli
