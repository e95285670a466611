#pragma once

#include <cstddef>
#include <functional>

namespace attest::routing {

// Calls `body` for every index below `count`. A request takes microseconds, so threads take them in batches.
void for_each_index(size_t count, int threads, const std::function<void(size_t)>& body);

}  // namespace attest::routing
