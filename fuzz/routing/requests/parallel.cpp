#include "attest/fuzz/routing/requests/parallel.hpp"

#include "attest/reference/support/parallel.hpp"

namespace attest::routing {

void for_each_index(size_t count, int threads, const std::function<void(size_t)>& body) {
  constexpr size_t kBatch = 128;
  run_tasks(static_cast<int64_t>((count + kBatch - 1) / kBatch), threads, [&] {
    return [&](size_t batch) {
      for (size_t index = batch * kBatch; index < std::min(count, (batch + 1) * kBatch); ++index) body(index);
    };
  });
}

}  // namespace attest::routing
