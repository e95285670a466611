#include "attest/reference/support/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const fs::path& path, std::string_view action, int error = errno) {
  throw InputError(fmt::format("{}: cannot {}: {}", path.string(), action, std::generic_category().message(error)));
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

void write_all(const Descriptor& file, const fs::path& path, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = write(file.number(), content.data(), content.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(path, "write");
    content.remove_prefix(count);
  }
}

}  // namespace

std::string read_part(const fs::path& path, uint64_t offset, uint64_t bytes) {
  const Descriptor file(path, O_RDONLY);
  // A pipe can be read only from its start.
  if (file.number() < 0 || (offset > 0 && lseek(file.number(), static_cast<off_t>(offset), SEEK_SET) < 0)) {
    fail(path, "read");
  }
  std::string content;
  std::array<char, 1 << 16> chunk;
  while (content.size() < bytes) {
    const ssize_t count = read(file.number(), chunk.data(), std::min(chunk.size(), bytes - content.size()));
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(path, "read");
    content.append(chunk.data(), count);
  }
  return content;
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  std::string content = read_part(path, 0, max_bytes + 1);
  if (content.size() > max_bytes) {
    throw InputError(fmt::format("{}: larger than the limit of {} bytes", path.string(), max_bytes));
  }
  return content;
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& produce) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) fail(path, "make its folder", error.value());

  static std::atomic<uint64_t> serial;
  const fs::path temporary =
      path.parent_path() / fmt::format(".{}.{}-{}.tmp", path.filename().string(), getpid(), serial++);
  try {
    produce(temporary);
    if (fdatasync(Descriptor(temporary, O_RDONLY).number()) != 0) fail(path, "write");
    if (rename(temporary.c_str(), path.c_str()) != 0) fail(path, "write");
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
}

void write_file(const fs::path& path, std::string_view content) {
  replace_file(path, [&](const fs::path& temporary) {
    const Descriptor file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
    if (file.number() < 0) fail(path, "write");
    write_all(file, path, content);
  });
}

void replace_tail(const fs::path& path, uint64_t kept, std::string_view content) {
  const Descriptor file(path, O_WRONLY | O_CREAT | O_APPEND);
  const off_t size = file.number() < 0 ? -1 : lseek(file.number(), 0, SEEK_END);
  if (size < 0) fail(path, "write");
  if (static_cast<uint64_t>(size) < kept) {
    throw InputError(fmt::format("{}: cut short: it has {} bytes of {}", path.string(), size, kept));
  }
  if (ftruncate(file.number(), static_cast<off_t>(kept)) != 0) fail(path, "write");
  write_all(file, path, content);
  if (fdatasync(file.number()) != 0) fail(path, "write");
}

}  // namespace attest
