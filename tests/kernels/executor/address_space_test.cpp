#include "attest/kernels/executor/address_space.hpp"

#include <gmock/gmock.h>

#include <deque>

#include "attest/reference/support/error.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

struct Crowd {
  std::deque<SparseBuffer> buffers;

  void add(std::vector<Binding>& bindings, size_t total, uint64_t bytes) {
    while (bindings.size() < total) {
      const size_t index = bindings.size();
      bindings.push_back({BufferId::scratch(index), "b" + std::to_string(index), &buffers.emplace_back(bytes), true});
    }
  }
};

TEST(ExecutorAddressSpace, KeepsEveryBufferApartAndTheFirstOnesInPlace) {
  Crowd crowd;
  std::vector<Binding> bindings;
  crowd.add(bindings, 100, 1000);
  crowd.add(bindings, 102, uint64_t{100} << 30);
  crowd.add(bindings, AddressSpace::kMaxBindings, 1000);
  const Placement placement{.exact_alignment = true};
  const AddressSpace few(std::span(bindings).first(AddressSpace::kWideBindings), placement, 7);
  const AddressSpace all(bindings, placement, 7);
  for (size_t index = 0; index < bindings.size(); index += index < 200 ? 1 : 1307) {
    const Region* region = all.find(bindings[index].id);
    const uint64_t reach = index < AddressSpace::kWideBindings ? uint64_t{500} << 30 : 30 << 20;
    EXPECT_EQ(region->binding, &bindings[index]);
    EXPECT_EQ(region->base % 512, 256U);
    EXPECT_LT(region->base + region->size(), uint64_t{1} << 47);
    EXPECT_EQ(all.near(region->base - reach), region);
    EXPECT_EQ(all.near(region->base + region->size() + reach), region);
    const Region* alone = few.near(region->base);
    EXPECT_EQ(alone != nullptr ? alone->base : 0, index < AddressSpace::kWideBindings ? region->base : 0);
  }
  EXPECT_EQ(all.near(0), nullptr);
  EXPECT_EQ(all.find(BufferId::tensor(1)), nullptr);
}

TEST(ExecutorAddressSpace, ChecksAKernelsAccessesToThePackedBuffers) {
  const auto code = assemble(
      Arch::Gfx942, {"global_store_dword v41, v40, s[22:23]", "global_store_dword v41, v40, s[22:23] offset:16"});
  Bench bench;
  Crowd crowd;
  crowd.add(bench.bindings, 40'000, 1024);
  bench.launch.pointers[1].buffer = BufferId::scratch(30'000);
  EXPECT_EQ(details(bench.run(code, 0)), "");
  EXPECT_EQ(dword_at(*bench.bindings[30'000].bytes, 16 * 63), 63U);
  EXPECT_THAT(details(bench.run(code, 1)), testing::HasSubstr("at byte 1024 of b30000, which has 1024"));
  crowd.add(bench.bindings, AddressSpace::kMaxBindings + 1, 1);
  EXPECT_EQ(summary(bench.run(code, 0)), "unjudged");
}

TEST(ExecutorAddressSpace, RefusesPackedBuffersThatDoNotFit) {
  Crowd crowd;
  std::vector<Binding> bindings;
  crowd.add(bindings, AddressSpace::kWideBindings, 1);
  crowd.add(bindings, AddressSpace::kWideBindings + 9, SparseBuffer::kMaxSize);
  EXPECT_NO_THROW(AddressSpace(bindings, {}, 0));
  crowd.add(bindings, AddressSpace::kWideBindings + 10, SparseBuffer::kMaxSize);
  EXPECT_THROW(AddressSpace(bindings, {}, 0), Unsupported);
}

}  // namespace
}  // namespace attest::executor
