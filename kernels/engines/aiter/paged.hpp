// What the routing of the paged decode kernels hands to their launcher.
#pragma once

#include <cstdint>

#include "attest/kernels/engines/aiter/tree.hpp"

namespace attest::aiter {

inline constexpr int64_t kPagedHeadSize = 128;

// The kernels see Q and O as [tokens, heads, 128]. This is the distance between two tokens, in elements.
int64_t token_stride(const Problem& problem, Port port);

// The pages of the packed K and V caches.
int64_t cache_pages(const Problem& problem);

// In elements, for both caches. They are K's own, where those leave room for the packed form and keep its alignment.
struct CacheStrides {
  int64_t page;
  int64_t head;
};
CacheStrides cache_strides(const Problem& problem);

Plan plan_paged(const Problem& problem, const Kernel& kernel, const TensorData* data, const Sample& sample);

}  // namespace attest::aiter
