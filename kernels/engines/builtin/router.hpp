// Which problems the built-in kernel serves, and with which band and scale.
#pragma once

#include <functional>
#include <variant>

#include "attest/kernels/engine.hpp"

namespace attest::builtin {

// The part of a launch that is the router's choice.
struct Dispatch {
  Band band;
  float scale = 1;  // unless a tensor gives it
};

using RouterAnswer = std::variant<Decline, Dispatch>;
using Router = std::function<RouterAnswer(const Problem&)>;

// Serves everything that the kernel can compute. Other routers start from its answer and narrow or alter it.
RouterAnswer default_router(const Problem& problem);

Features served_features();

}  // namespace attest::builtin
