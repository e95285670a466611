// The engine "cudnn": NVIDIA's library, whose behaviour hipDNN's contract follows. See docs/gpu.md.
#pragma once

#include <memory>

#include "attest/kernels/engine.hpp"

namespace attest {

// Links only in a build with cudnn-frontend. Unlike other engines, it needs its GPU to route.
std::unique_ptr<Engine> open_cudnn_engine();

}  // namespace attest
