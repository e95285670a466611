// A thin front for CLI11, so that only one file has to compile it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace attest::cli {

enum class Exit { Clean = 0, Finding = 1, BadInput = 2, Unjudged = 3 };

// Where several statuses apply, the order is finding, bad input, unjudged.
Exit worst_of(Exit a, Exit b);

enum class Need { Optional, Required };

// A name without dashes is positional. Bound variables must live as long as the action, which may own them.
class Command {
 public:
  Command subcommand(const std::string& name, const std::string& description, const std::string& examples = "");
  Command hidden_subcommand(const std::string& name);

  void option(const std::string& name, std::string& value, const std::string& help, Need need = Need::Optional);
  void option(const std::string& name, std::vector<std::string>& values, const std::string& help,
              Need need = Need::Optional);
  void option(const std::string& name, std::optional<int64_t>& value, int64_t lo, int64_t hi, const std::string& help);
  void flag(const std::string& name, bool& value, const std::string& help);
  void action(std::function<Exit()> run);
  // For a command that parses its own arguments, --help included.
  void action_on_words(const std::function<Exit(std::vector<std::string>)>& run);

  // Parses the arguments, runs the chosen action and turns exceptions into a message and a status.
  static int main(int argc, char** argv, const std::string& description, const std::string& footer,
                  const std::function<void(Command&)>& declare);

 private:
  Command(CLI::App* app, std::function<Exit()>* chosen) : app_(app), chosen_(chosen) {}

  CLI::App* app_;
  std::function<Exit()>* chosen_;
};

}  // namespace attest::cli
