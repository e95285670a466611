// Whole-file reads and atomic writes. Both throw InputError with the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace attest {

inline constexpr uint64_t kMaxFileBytes = uint64_t{64} << 20;

std::string read_file(const std::filesystem::path& path, uint64_t max_bytes = kMaxFileBytes);

// `produce` fills a temporary file beside `path`, which then replaces it: a kill or a full disk leaves the
// earlier file whole. Missing folders are made.
void replace_file(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& produce);
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace attest
