// The attention files of an AITER tree that no route shows.
#pragma once

#include <map>
#include <set>
#include <string>

#include "attest/kernels/engines/aiter/tree.hpp"

namespace attest::aiter {

// As Engine::unreached_files(). `reached` names the code objects that routes show.
std::map<std::string, std::string> unreached_files(const Tree& tree, const std::set<std::string>& reached);

}  // namespace attest::aiter
