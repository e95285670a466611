// What the routing of the paged decode kernels hands to their launcher.
#pragma once

#include <cstdint>

#include "attest/kernels/engines/aiter/tree.hpp"
#include "attest/kernels/engines/aiter/work.hpp"

namespace attest::aiter {

inline constexpr int64_t kPagedHeadSize = 128;

// The pages of the packed K and V caches.
int64_t cache_pages(const Problem& problem);

// In elements, for both caches. They are K's own, where those leave room for the packed form and keep its alignment.
struct CacheStrides {
  int64_t page;
  int64_t head;
};
CacheStrides cache_strides(const Problem& problem);

Plan plan_paged(const Problem& problem, const Kernel& kernel, const TensorData* data, const Sample& sample);

// Whether each descale of the cache covers at least a page.
bool has_page_descales(const Problem& problem);
WorkList paged_work(const Problem& problem, int64_t workgroups);
Plan plan_persistent_paged(const Problem& problem, const Kernel& kernel, const WorkList& work, const TensorData* data,
                           const Sample& sample);

}  // namespace attest::aiter
