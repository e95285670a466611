// A runtime that is looked for only when it is used, so that one build of attest starts on any machine.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "attest/kernels/gpu/driver.hpp"

// The function that the runtime's header declares under this name, which the header may redefine to a newer one.
#define ATTEST_FUNCTION_IN(library, name) (library).find<decltype(name)>(ATTEST_QUOTED(name))
#define ATTEST_QUOTED(name) #name

namespace attest::gpu {

// It is never unloaded.
class SharedLibrary {
 public:
  // Opens the file that the environment variable names, or else the first of `names` that exists.
  SharedLibrary(const char* variable, std::vector<std::string> names) {
    if (const char* given = std::getenv(variable); given != nullptr && *given != '\0') names = {given};
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW);
      if (handle_ != nullptr) return;
    }
    throw DriverError(DriverError::Cause::Unavailable, dlerror());
  }

  void* handle() const { return handle_; }

  template <class Function>
  Function* find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) throw DriverError(DriverError::Cause::Unavailable, dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace attest::gpu
