// What every call of the stand-in shares: the line to attest, and how a call ends. Each call completes before it
// returns, so streams and events order nothing. See docs/host-code.md.
#pragma once

#include <functional>
#include <string>

#include "attest/kernels/rocm/wire.hpp"

namespace attest::standin {

using rocm::Status;

// The process's connection, which a forked child makes anew. Without a socket to connect to, attest is started.
// All of these throw std::runtime_error if attest cannot be reached, and are for the body of serve() alone.
rocm::Message ask(const rocm::Message& request);
const nlohmann::json& device_facts();
uint64_t connection_number();

// Tells attest that the program wants what the stand-in does not have, which makes the run `unjudged`.
Status lack(const std::string& what);

// A kernel's failure is returned once, by the next call that waits.
void set_fault(Status fault);
Status take_fault();

// Runs a call's body, one at a time. It returns `failure` if the body throws.
Status serve(const std::function<Status()>& body, Status failure = Status::InvalidValue);

Status& last_error();  // of this thread

template <class T, class Value>
Status answer(T* target, Value value) {
  if (target == nullptr) return Status::InvalidValue;
  *target = value;
  return Status::Success;
}

}  // namespace attest::standin
