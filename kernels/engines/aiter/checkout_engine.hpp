// A whole checkout of AITER, whose own Python and C++ decide and launch. See docs/aiter.md.
#pragma once

#include <filesystem>
#include <memory>

#include "attest/kernels/engine.hpp"

namespace attest {

std::unique_ptr<Engine> open_aiter_checkout(const std::filesystem::path& checkout, const std::string& arch);

}  // namespace attest
