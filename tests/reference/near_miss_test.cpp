#include "attest/reference/support/near_miss.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace attest {
namespace {

TEST(NearMiss, FindsSlipsAndLeavesOtherWordsAlone) {
  const std::vector<std::string> names{"set", "seed", "node_patches", "alignment"};
  for (const char* typed : {"sett", "ste", "SET"}) EXPECT_EQ(near_miss(typed, names), "set") << typed;
  for (const char* typed : {"node_patch", "Node-Patches", "nodePatches"}) {
    EXPECT_EQ(near_miss(typed, names), "node_patches") << typed;
  }
  for (const char* typed : {"seed", "size", "", "arrangement"})
    EXPECT_EQ(near_miss(typed, names), std::nullopt) << typed;
  EXPECT_EQ(near_miss("node_patch", names, 1), std::nullopt);
}

}  // namespace
}  // namespace attest
