#include "attest/fuzz/triage/code_change.hpp"

#include <gtest/gtest.h>

namespace attest {
namespace {

// Each instruction is a block of its own. "s_branch N" goes to the Nth instruction.
Listing listing_of(const std::vector<std::string>& lines) {
  Listing listing;
  for (const std::string& line : lines) {
    ListedInstruction& listed = listing.emplace_back(ListedInstruction{4 * listing.size(), line, {}, listing.size()});
    if (!line.starts_with("s_branch")) continue;
    listed.text = "s_branch";
    listed.target = 4 * std::stoi(line.substr(9));
  }
  return listing;
}

const std::vector<std::string> kBase{"ds_read_b64 v[2:3], v1", "s_waitcnt lgkmcnt(1)", "v_add_f32 v4, v2, v3",
                                     "v_mul_f32 v5, v4, v4",   "v_add_f32 v4, v5, v2", "s_branch 2"};

std::vector<size_t> changed(const std::vector<std::string>& head) {
  std::vector<size_t> blocks;
  for (const auto& [block, address] : compare_code(listing_of(kBase), listing_of(head)).changed_blocks)
    blocks.push_back(block);
  return blocks;
}

std::vector<std::string> with(size_t line, const std::string& text) {
  std::vector<std::string> lines = kBase;
  lines[line] = text;
  return lines;
}

TEST(CodeChange, HarmlessEditsChangeNoBlock) {
  EXPECT_TRUE(changed(kBase).empty());
  EXPECT_TRUE(changed(with(1, "s_waitcnt vmcnt(0) lgkmcnt(0)")).empty());
  EXPECT_TRUE(changed({"ds_read_b64 v[8:9], v1", "s_waitcnt lgkmcnt(1)", "v_add_f32 v5, v8, v9", "v_mul_f32 v4, v5, v5",
                       "v_add_f32 v5, v4, v8", "s_branch 2"})
                  .empty());
  std::vector<std::string> delayed = with(5, "s_branch 3");
  delayed.insert(delayed.begin(), "s_nop 0");
  EXPECT_TRUE(changed(delayed).empty());
  EXPECT_EQ(compare_code(listing_of(kBase), listing_of(delayed)).moved_to.at(12), 16U);
}

TEST(CodeChange, EachOtherEditChangesItsBlockAlone) {
  EXPECT_EQ(changed(with(1, "s_waitcnt lgkmcnt(2)")), std::vector<size_t>{2});
  EXPECT_EQ(changed(with(1, "s_nop 0")), std::vector<size_t>{2});
  EXPECT_EQ(changed(with(3, "v_sub_f32 v5, v4, v4")), std::vector<size_t>{3});
  EXPECT_EQ(changed(with(3, "v_mul_f32 v5, v4, v2")), std::vector<size_t>{3});
  EXPECT_EQ(changed(with(3, "s_nop 0")), std::vector<size_t>{4});
  EXPECT_EQ(changed(with(5, "s_branch 3")), std::vector<size_t>{5});
}

TEST(CodeChange, FewerWaitStatesChangeTheInstructionAfterThem) {
  const auto changes = [](const std::vector<std::string>& delays) {
    std::vector<std::string> head{"v_exp_f32 v1, v1"};
    head.insert(head.end(), delays.begin(), delays.end());
    head.emplace_back("v_mov_b32 v2, v1");
    return compare_code(listing_of({head.front(), "s_nop 3", head.back()}), listing_of(head)).changed.size();
  };
  EXPECT_EQ(changes({}), 1U);
  EXPECT_EQ(changes({"s_nop 2"}), 1U);
  EXPECT_EQ(changes({"s_nop 1", "s_nop 1"}), 0U);
  EXPECT_EQ(changes({"s_nop 10"}), 0U);
}

}  // namespace
}  // namespace attest
