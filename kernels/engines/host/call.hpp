// What attest hears from the stand-in while a library's function is called once.
#pragma once

#include <functional>

#include "attest/kernels/rocm/server.hpp"

namespace attest::host {

// What an engine may know about a library, beyond what the library's launches show.
struct Hints {
  // May give the code object the name that it has elsewhere, and leave out workgroups that are known to be idle.
  std::function<void(Launch&)> annotate;
  std::optional<int> chip_id;
};

class Call : public rocm::Handler {
 public:
  // `tensors` need no bytes, only their sizes. They are placed in the library's memory as the options say.
  Call(std::span<const Binding> tensors, const RunOptions& options, Hints hints);

  std::optional<Diagnostic> launch(const rocm::Caller& caller, Launch launch) final;
  void lack(const std::string& what) final;
  void misuse(const std::string& what) final { misuses_.push_back(what); }
  nlohmann::json answer(const rocm::Caller& caller, const nlohmann::json& request) final;
  bool wants_steps() const final { return true; }
  std::optional<int> chip_id() const final { return hints_.chip_id; }

  // Throws Unsupported if the library wanted what the stand-in lacks.
  void check_lacks() const;
  const std::vector<std::string>& misuses() const { return misuses_; }
  double launch_seconds() const { return launch_seconds_; }

 protected:
  const std::vector<Binding>& tensors() const { return tensors_; }
  void give_up(std::string reason);

  virtual void begin(const rocm::Caller& /*caller*/) {}
  // What the library's allocations start out as, if they are to be like an "output", an "input" or "zeros".
  virtual uint64_t poison(const std::string& /*like*/) const { return 0; }
  virtual void end(const rocm::Caller& /*caller*/) {}
  virtual void take_launch(const rocm::Caller& /*caller*/, const Launch& /*launch*/) {}
  // Returns whether the host is to do the work, if it is a copy or a fill of so many bytes.
  virtual bool take_step(const rocm::Caller& /*caller*/, const nlohmann::json& /*step*/) { return true; }

 private:
  std::vector<Binding> tensors_;  // with their addresses, ascending
  Hints hints_;
  std::string limit_;
  std::vector<std::string> misuses_;
  double launch_seconds_ = 0;
};

}  // namespace attest::host
