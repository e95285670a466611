#include <gtest/gtest.h>

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/waits.hpp"

namespace attest::executor {
namespace {

TEST(WaitQueue, OnlyAWaitFinishesAnOperationHoweverManyFollowIt) {
  Waits waits;
  for (int read = 0; read < 25; ++read) waits.lds.push({});
  EXPECT_EQ(waits.lds.finished(), 0U);
  waits.wait(Waits::kMaxVmcnt, 14);
  EXPECT_EQ(waits.lds.finished(), 11U);
}

}  // namespace
}  // namespace attest::executor
#endif
