#include "attest/fuzz/triage/condition.hpp"

#include <gmock/gmock.h>

#include "attest/fuzz/triage/kernel_patterns.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

Condition parsed(const std::string& members) { return read_condition(JsonField::parse("{" + members + "}", "c.json")); }

TEST(Condition, HoldsByWordsNumbersRangesSequencesAndTensors) {
  Blueprint blueprint{
      .features = {Feature::Padded}, .batches = 2, .max_keys = 250, .keys = {250, 0}, .options = {{"chip", "a"}}};
  blueprint.attributes.scale = -0.1F;
  blueprint.arrangements[Port::V].padding = {int64_t{1} << 31, 0, 1, 0};
  const Problem problem = resolve(build_case(blueprint));
  for (const char* members :
       {R"("keys": "241..255")", R"("keys": 0, "Skv": ">249")", R"("scale": "<= 0")", R"("scale": -0.1)",
        R"("Skv%256": ">0")", R"("v.row_stride%2": 1)", R"("any.batch_offset": ">=4GiB")", R"("q,v.bytes": ">2^32")",
        R"("empty_rows": true)", R"("storage": ["ragged", "Padded"])", R"("left_bound": "none")",
        R"("arch": "gfx950", "option.chip": "a")"}) {
    EXPECT_TRUE(holds(parsed(members), problem, "gfx950")) << members;
  }
  for (const char* members :
       {R"("keys": "1..249")", R"("keys": 0, "Skv": ">250")", R"("scale": ["unset", ">0"])", R"("Skv%125": ">0")",
        R"("q,k.row_stride%2": 1)", R"("k.batch_offset": ">=4GiB")", R"("dq.bytes": ">=0")", R"("left_bound": "<5")",
        R"("arch": "gfx942")", R"("option.other": "a")"}) {
    EXPECT_FALSE(holds(parsed(members), problem, "gfx950")) << members;
  }
}

TEST(Condition, AMistakeIsNamed) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([] { parsed(R"("skv": 3)"); },
              ThrowsMessage<InputError>(HasSubstr("c.json: skv: not a property of a case; is it Skv?")));
  EXPECT_THAT([] { parsed(R"("w.bytes": 3)"); }, ThrowsMessage<InputError>(HasSubstr("not a property")));
  EXPECT_THAT([] { parsed(R"("type%2": 1)"); }, ThrowsMessage<InputError>(HasSubstr("numeric")));
  EXPECT_THAT(parsed(R"("Skv": "9..3")").at(0).complaint(), HasSubstr("is not a number"));
  EXPECT_THAT(parsed(R"("type": "fp16")").at(0).complaint(), HasSubstr("one of float, half"));
}

TEST(Condition, EveryFacetIsDocumented) {
  const std::string pages = read_file("docs/conditions.md") + read_file("docs/fuzzing.md");
  for (const std::string& key : facet_keys()) EXPECT_NE(pages.find("`" + key + "`"), std::string::npos) << key;
}

TEST(KernelPatterns, SpanAFamilyOrTheWordsThatItsKernelsShare) {
  const std::set<std::string> kernels{"gfx942/fwd/MI300/hd128_fp8_causal.co",
                                      "gfx942/fwd/MI308/hd128_fp8_causal_group.co"};
  EXPECT_EQ(pattern_for(kernels, false), "^gfx942/fwd/");
  EXPECT_EQ(pattern_for(kernels, true), "^gfx942/fwd/.*hd128.*fp8.*causal.*co");
  EXPECT_EQ(pattern_for({"a.b"}, false), R"(^a\.b$)");
}

}  // namespace
}  // namespace attest
