// From the kernels in which a fault was seen to those in which it is expected. One source ships as many variants.
#pragma once

#include <set>
#include <string>

namespace attest {

// The first two folders of a kernel's name, with their slashes. Empty if it has none.
std::string family_of(const std::string& kernel);

// Matches the family of these kernels; if `narrowly`, only names that also have the words which all of these have.
std::string pattern_for(const std::set<std::string>& kernels, bool narrowly);

}  // namespace attest
