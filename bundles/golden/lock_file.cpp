#include "attest/bundles/golden/lock_file.hpp"

#include <nlohmann/json.hpp>

#include "attest/reference/support/files.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-lock";
constexpr int kVersion = 1;

}  // namespace

Lock read_lock(const std::filesystem::path& path) {
  const JsonField document = JsonField::load(path);
  document.format_version(kFormat, kVersion);
  Lock lock;
  for (const JsonField& entry : document.at("bundles").items()) {
    if (!lock.emplace(entry.at("name").string(), entry.at("content_hash").string()).second) {
      entry.at("name").fail("listed twice");
    }
  }
  return lock;
}

void write_lock(const std::filesystem::path& path, const Lock& lock) {
  Json bundles = Json::array();
  for (const auto& [name, hash] : lock) bundles.push_back({{"name", name}, {"content_hash", hash}});
  write_file(path, pretty_json({{"format", kFormat}, {"version", kVersion}, {"bundles", bundles}}));
}

}  // namespace attest
