// The content hash of every bundle in a set, so that the set can be regenerated rather than stored.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace attest {

using Lock = std::map<std::string, std::string>;  // by CaseEntry::name

Lock read_lock(const std::filesystem::path& path);
void write_lock(const std::filesystem::path& path, const Lock& lock);

}  // namespace attest
