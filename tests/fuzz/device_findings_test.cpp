#include "attest/fuzz/runner/device_findings.hpp"

#include <gmock/gmock.h>

#include "attest/kernels/listing.hpp"
#include "attest/kernels/source_lines.hpp"
#include "attest/reference/cases/blueprint.hpp"

namespace attest {
namespace {

TEST(DeviceFindings, KeepTheDevicesOrderItsMarginsAndTheLinesOfBothInstructions) {
  const Problem problem = resolve(build_case({.max_queries = 4, .max_keys = 4, .qk_dim = 16, .v_dim = 16}));
  const auto code = open_engine("builtin", "gfx942")->plan(problem, nullptr, {}).launches.at(0).code;
  const Listing listing = list_code(*code);
  if (listing.empty()) GTEST_SKIP() << "this build has no executor";
  const auto address_of = [&](std::string_view start) {
    return std::ranges::find_if(listing, [&](const auto& each) { return each.text.starts_with(start); })->address;
  };
  const uint64_t load = address_of("ds_read");
  const uint64_t use = address_of("v_mfma");
  const auto hazard = [&](uint64_t address, int64_t margin) {
    return Diagnostic{.verdict = Verdict::Hazard,
                      .kind = FaultKind::MissingWait,
                      .kernel = code->name,
                      .address = address,
                      .other_address = load,
                      .margin = margin};
  };
  const RunReport report{.diagnostics = {hazard(use, 20), hazard(listing.front().address, 90), hazard(use, 300)},
                         .code = {{code->name, code}}};
  const std::vector<Finding> findings = findings_from(report, problem);
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].margin, 20);
  EXPECT_EQ(findings[1].margin, 90);
  EXPECT_THAT(findings[0].source, testing::StartsWith("kernels/engines/builtin/device/"));
  EXPECT_THAT(findings[0].detail, testing::HasSubstr(describe(source_at(*code, use)) + "workgroup"));
  EXPECT_THAT(findings[0].detail, testing::EndsWith(":\n" + describe(source_at(*code, load))));
  EXPECT_NE(describe(source_at(*code, load)), describe(source_at(*code, use)));
}

}  // namespace
}  // namespace attest
