// An engine that is a Python function: it calls a library, whose own host code decides and launches.
// See docs/host-code.md.
#pragma once

#include <condition_variable>
#include <mutex>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/host/library_process.hpp"

namespace attest::host {

class HostEngine : public Engine {
 public:
  // `command` runs the package attest.host. Throws InputError, and Unsupported if something is not installed.
  HostEngine(std::vector<std::string> command, const std::string& arch);

  std::vector<OptionSpec> options() const override { return greeting_.options; }
  std::vector<KernelProfile> profiles() const override { return greeting_.profiles; }
  std::string library_version() const override { return greeting_.version; }
  std::map<std::string, std::string> unreached_files() const override;
  bool runs_host_code(const Options& /*options*/) const override { return true; }

  Routing route(const Problem& problem) const override;
  void check_size(const Problem& problem) const override;
  // The launches as they were recorded. The host's steps between them are only described, so this plan cannot be run.
  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override;
  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override;
  std::string reproducer(const Problem& problem, const std::string& seen) const override;

 protected:
  virtual Hints hints_for(const Problem& /*problem*/, bool /*will_run*/) const { return {}; }

 private:
  struct Recorded;

  const Recorded& record(const Problem& problem) const;
  void ask(Call& call, std::string_view op, const std::string& request, const exec::Conversation::Read& read) const;

  std::vector<std::string> command_;
  const Architecture& arch_;
  uint64_t serial_;
  exec::Greeting greeting_;
  mutable std::mutex mutex_;
  mutable std::condition_variable has_idle_;
  mutable std::vector<std::unique_ptr<LibraryProcess>> idle_;
  mutable size_t processes_ = 1;
};

}  // namespace attest::host

namespace attest {

// `function` is FILE.py:NAME, or MODULE:NAME.
std::unique_ptr<Engine> open_python_engine(const std::string& function, const std::string& arch);

}  // namespace attest
