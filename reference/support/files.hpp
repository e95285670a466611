// Reading files, and writing them so that a kill loses nothing. All throw InputError with the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace attest {

inline constexpr uint64_t kMaxFileBytes = uint64_t{64} << 20;

std::string read_file(const std::filesystem::path& path, uint64_t max_bytes = kMaxFileBytes);
// Fewer than `bytes` only at the end of the file.
std::string read_part(const std::filesystem::path& path, uint64_t offset, uint64_t bytes);

// `produce` fills a temporary file beside `path`, which then replaces it: a kill or a full disk leaves the
// earlier file whole. Missing folders are made.
void replace_file(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& produce);
void write_file(const std::filesystem::path& path, std::string_view content);

// Keeps the first `kept` bytes of a file, which must have that many, and puts `content` in place of the rest.
void replace_tail(const std::filesystem::path& path, uint64_t kept, std::string_view content);

}  // namespace attest
