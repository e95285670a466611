// The Python process in which a library runs on the stand-in, and the server that the stand-in talks to.
#pragma once

#include "attest/kernels/engines/exec/conversation.hpp"
#include "attest/kernels/engines/host/call.hpp"

namespace attest::host {

class LibraryProcess {
 public:
  // It starts with the first request.
  LibraryProcess(const std::vector<std::string>& command, const Architecture& arch);

  exec::Greeting start();
  // Throws Unsupported if the library wanted what the stand-in lacks, however it then ended.
  void ask(Call& call, std::string_view op, const std::string& request, const exec::Conversation::Read& read);

 private:
  bool wait(int descriptor, double seconds);

  exec::Patience patience_;
  rocm::Server server_;
  exec::Conversation conversation_;
  Call* call_ = nullptr;
};

}  // namespace attest::host
