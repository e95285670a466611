// The lines that attest sends.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "attest/reference/problem.hpp"

namespace attest::exec {

inline constexpr int kProtocol = 1;

std::string hello_request(const std::string& arch);
// `problem` is null for a case that breaks the contract.
std::string route_request(const Case& spec, const Problem* problem);
std::string plan_request(const Problem& problem, bool will_run);
std::string reproducer_request(const Problem& problem, const std::string& seen);  // only for attest's host process
std::string run_request(const Problem& problem, const std::map<Uid, std::filesystem::path>& files);

}  // namespace attest::exec
