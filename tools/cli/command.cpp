#include "command.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <system_error>

#include "attest/reference/support/error.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

int complain(Exit status, const std::string& message) {
  fmt::print(stderr, "attest: {}\n", printable(message));
  return static_cast<int>(status);
}

int complain_of_output(const std::string& cause) {
  return complain(Exit::BadInput, "standard output: cannot write: " + cause);
}

Exit parse_and_act(CLI::App& app, int argc, char** argv, const std::function<Exit()>& chosen) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    const int status = app.exit(error, help, std::cerr);
    fmt::print("{}", help.str());
    return status == 0 ? Exit::Clean : Exit::BadInput;
  }
  return chosen();
}

}  // namespace

Exit worst_of(Exit a, Exit b) { return a == Exit::Clean || b == Exit::Clean ? std::max(a, b) : std::min(a, b); }

Command Command::subcommand(const std::string& name, const std::string& description, const std::string& examples) {
  app_->require_subcommand(1);
  CLI::App* child = app_->add_subcommand(name, description);
  child->require_subcommand(0);
  child->footer(examples.empty() ? "" : "Examples:\n" + examples);
  return {child, chosen_};
}

Command Command::hidden_subcommand(const std::string& name) {
  const Command child = subcommand(name, "");
  child.app_->group("");
  return child;
}

void Command::option(const std::string& name, std::string& value, const std::string& help, Need need) {
  app_->add_option(name, value, help)->required(need == Need::Required)->type_name("");
}

void Command::option(const std::string& name, std::vector<std::string>& values, const std::string& help, Need need) {
  const bool positional = !name.starts_with('-');
  app_->add_option(name, values, help)->required(need == Need::Required)->allow_extra_args(positional)->type_name("");
}

void Command::option(const std::string& name, std::optional<int64_t>& value, int64_t lo, int64_t hi,
                     const std::string& help) {
  const auto parse = [name, &value, lo, hi](const std::string& text) {
    value = parse_integer(text);
    if (!value || *value < lo || *value > hi) {
      throw InputError(fmt::format("{}: \"{}\" is not a whole number from {} to {}", name, text, lo, hi));
    }
  };
  app_->add_option_function<std::string>(name, parse, help)->type_name("N");
}

void Command::flag(const std::string& name, bool& value, const std::string& help) { app_->add_flag(name, value, help); }

void Command::action(std::function<Exit()> run) {
  app_->callback([chosen = chosen_, run = std::move(run)] { *chosen = run; });
}

void Command::action_on_words(const std::function<Exit(std::vector<std::string>)>& run) {
  app_->prefix_command()->set_help_flag();
  action([app = app_, run] { return run(app->remaining()); });
}

int Command::main(int argc, char** argv, const std::string& description, const std::string& footer,
                  const std::function<void(Command&)>& declare) {
  CLI::App app(description, "attest");
  app.footer(footer);
  app.set_version_flag("--version", "attest " ATTEST_VERSION);
  std::function<Exit()> chosen;
  Command root(&app, &chosen);
  declare(root);
  try {
    const Exit status = parse_and_act(app, argc, argv, chosen);
    if (std::fflush(stdout) != 0) return complain_of_output(std::generic_category().message(errno));
    return std::ferror(stdout) != 0 ? complain_of_output("a part of it was lost") : static_cast<int>(status);
  } catch (const InputError& error) {
    return complain(Exit::BadInput, error.what());
  } catch (const InvalidGraph& error) {
    return complain(Exit::BadInput, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return complain(Exit::BadInput, fmt::format("{}: {}", error.path1().string(), error.code().message()));
  } catch (const Unsupported& error) {
    return complain(Exit::Unjudged, error.what());
  } catch (const std::exception& error) {
    // fmt::print throws once the buffer is full and cannot be written.
    const auto* failure = dynamic_cast<const std::system_error*>(&error);
    if (failure != nullptr && std::ferror(stdout) != 0) return complain_of_output(failure->code().message());
    return complain(Exit::Unjudged, fmt::format("internal error: {}", error.what()));
  }
}

}  // namespace attest::cli
