// The log of a mock libhipdnn_backend. Like hipDNN's, its file is buffered and nothing flushes it.
#include <cstdio>
#include <cstdlib>

namespace {

using Callback = void (*)(void* handle, int severity, const char* line);
constexpr int kInfo = 0;
constexpr int kSynchronous = 0;
constexpr int kBadParameter = 2;

Callback callback = nullptr;
void* callback_handle = nullptr;

}  // namespace

extern "C" int hipdnnSetUserLogCallback_ext(Callback listener, int level, int mode, void* handle) {
  if (level != kInfo || mode != kSynchronous || handle == nullptr) return kBadParameter;
  callback = listener;
  callback_handle = handle;
  return 0;
}

extern "C" void mock_log(const char* line) {
  static FILE* const file = std::fopen(std::getenv("HIPDNN_LOG_FILE"), "a");
  std::fprintf(file, "%s\n", line);
  if (callback != nullptr) callback(callback_handle, kInfo, line);
}
