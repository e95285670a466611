#include "attest/reference/problem.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using enum Feature;

Case small_case(Features features = {}) {
  return build_case({.features = features,
                     .batches = 2,
                     .q_heads = 2,
                     .k_heads = 2,
                     .v_heads = 2,
                     .max_queries = 3,
                     .max_keys = 40,
                     .qk_dim = 4,
                     .v_dim = 4,
                     .queries = {2, 3},
                     .keys = {40, 17}});
}

std::vector<int64_t>& values_of(Case& spec, Port port) { return spec.integers.at(*spec.graph.uid_at(port)); }
std::vector<int64_t>& offsets_of(Case& spec, Port port) {
  return spec.integers.at(*spec.graph.find(port)->ragged_offset);
}

TEST(Band, Rule4WorkedExample) {
  Band band{.left = 2, .right = 0};
  EXPECT_EQ(band.visible(0, 2, 5), (KeyRange{0, 1}));
  EXPECT_EQ(band.visible(1, 2, 5), (KeyRange{0, 2}));
  band.diagonal = Diagonal::BottomRight;
  EXPECT_EQ(band.visible(0, 2, 5), (KeyRange{2, 4}));
  EXPECT_EQ(band.visible(1, 2, 5), (KeyRange{3, 5}));
  EXPECT_TRUE(band.visible(0, 5, 2).empty());
  EXPECT_EQ((Band{INT64_MAX, INT64_MAX}.visible(1, 2, 5)), (KeyRange{0, 5}));
}

TEST(Band, Rule5FlagsCloseAnOpenRightBoundAndKeepTheRest) {
  EXPECT_EQ(band_of({.causal_mask = true, .left_bound = 3, .right_bound = -1}), (Band{3, 0, Diagonal::TopLeft}));
  EXPECT_EQ(band_of({.causal_mask_bottom_right = true, .right_bound = 2}), (Band{{}, 2, Diagonal::BottomRight}));
  EXPECT_EQ(band_of({.causal_mask = true, .diagonal_alignment = Diagonal::BottomRight}).diagonal,
            Diagonal::BottomRight);
}

TEST(Problem, Rule2ScaleIsOneUnlessGivenAndZeroStaysZero) {
  Case spec = small_case();
  EXPECT_EQ(resolve(spec).scale, 1);
  spec.graph.attributes.scale = 0;
  EXPECT_EQ(resolve(spec).scale, 0);
  for (const bool baked : {false, true}) {
    EXPECT_EQ(
        resolve(build_case({.features = {ScaleTensor}, .attributes = {.scale = 0.25F}, .baked_scale = baked})).scale,
        0.25);
  }
}

// Offsets [4,0,99] and lengths [2,3] over H=2, D=4.
Case rule_19_example() {
  Case spec = build_case({.features = {RaggedQ, Stats},
                          .batches = 2,
                          .q_heads = 2,
                          .max_queries = 3,
                          .qk_dim = 4,
                          .v_dim = 4,
                          .queries = {2, 3},
                          .q_packing = {.row_offsets = true}});
  offsets_of(spec, Port::Q) = {4, 0, 99};
  spec.graph.find(Port::Stats)->strides = {0, 6, 1, 1};
  spec.graph.find(Port::Stats)->ragged_multiplier = 1;
  return spec;
}

TEST(Problem, Rule19SpansAndGapRows) {
  const Problem problem = resolve(rule_19_example());
  const Layout& queries = problem.layout(Port::Q);
  EXPECT_EQ(queries.span, 48);
  EXPECT_EQ(problem.layout(Port::Stats).span, 12);
  EXPECT_EQ(queries.offset({0, 1, 1, 2}), 46);
  EXPECT_EQ(queries.element_at(46), (Index4{0, 1, 1, 2}));
  EXPECT_EQ(queries.element_at(3 * 8), std::nullopt);
}

TEST(Problem, Rule17LengthsFollowFromOffsetsAndAreCapped) {
  Case spec = build_case({.features = {RaggedQ},
                          .batches = 3,
                          .max_queries = 4,
                          .q_packing = {.with_lengths = false, .row_offsets = true}});
  offsets_of(spec, Port::Q) = {2, 3, 3, 10};
  EXPECT_EQ(resolve(spec).queries, (std::vector<int64_t>{1, 0, 4}));
}

TEST(Problem, Rule23And25PagesFollowTheTablePackedOrNot) {
  for (const Features features : {Features{Paged}, Features{Paged, PackedTable}}) {
    Case spec = small_case(features);
    std::swap(values_of(spec, Port::PageTableK)[1], values_of(spec, Port::PageTableK)[4]);
    const Problem problem = resolve(spec);
    const Layout& keys = problem.layout(Port::K);
    EXPECT_EQ(keys.offset({0, 1, 17, 3}), 4 * 128 + 64 + 4 + 3);
    EXPECT_EQ(keys.element_at(4 * 128 + 64 + 4 + 3), (Index4{0, 1, 17, 3}));
    EXPECT_EQ(features_of(problem), features);
  }
}

TEST(Problem, Rule24KeysComeFromTheTablesWithoutAMaximum) {
  Case spec = small_case({Paged});
  spec.graph.attributes.max_seq_len_kv.reset();
  EXPECT_EQ(resolve(spec).max_keys, 48);
}

struct Breach {
  int rule;
  const char* names;
  Features features;
  std::function<void(Case&)> apply;
};

TEST(Problem, EachBrokenRuleIsNamedWithItsField) {
  const std::vector<Breach> breaches{
      {0, "o: this port", {}, [](Case& c) { c.graph.uid_at(Port::O).reset(); }},
      {0, "no tensor has uid 77", {}, [](Case& c) { c.graph.uid_at(Port::K) = 77; }},
      {0, "k: dims are [2,2,40,5]", {}, [](Case& c) { c.graph.find(Port::K)->dims[3] = 5; }},
      {0, "dim 0 is below 1", {}, [](Case& c) { c.graph.find(Port::Q)->dims[0] = 0; }},
      {2, "attn_scale_value", {ScaleTensor}, [](Case& c) { c.graph.attributes.scale = 1; }},
      {3, "v: 3 heads", {}, [](Case& c) { c.graph.find(Port::V)->dims[1] = 3; }},
      {4, "left_bound", {}, [](Case& c) { c.graph.attributes.left_bound = 0; }},
      {4, "right_bound", {}, [](Case& c) { c.graph.attributes.right_bound = -2; }},
      {5,
       "causal_mask",
       {},
       [](Case& c) { c.graph.attributes = {.causal_mask = true, .causal_mask_bottom_right = true}; }},
      {6, "padding_mask", {}, [](Case& c) { c.graph.attributes.padding_mask = true; }},
      {6, "41 is outside", {Padded}, [](Case& c) { values_of(c, Port::SeqLenKv)[0] = 41; }},
      {6, "needs seq_len_q", {Padded}, [](Case& c) { c.graph.uid_at(Port::SeqLenQ).reset(); }},
      {6, "obsolete", {Padded}, [](Case& c) { *c.graph.find(Port::SeqLenQ) = {5, "", DataType::Int32, {3}, {1}}; }},
      {7, "expected float", {Stats}, [](Case& c) { c.graph.find(Port::Stats)->type = DataType::Half; }},
      {9, "attn_mask", {Bias}, [](Case& c) { c.graph.find(Port::Bias)->type = DataType::Boolean; }},
      {10, "alibi_mask", {}, [](Case& c) { c.graph.attributes.alibi_mask = true; }},
      {11, "attest_softcap", {}, [](Case& c) { c.graph.attributes.softcap = 0; }},
      {12, "block_mask", {BlockMask}, [](Case& c) { c.graph.find(Port::BlockMask)->dims[3] = 2; }},
      {13, "needs seed", {}, [](Case& c) { c.graph.attributes.dropout_probability = 0.5F; }},
      {14, "fp8 Q", {ScaleS}, [](Case&) {}},
      {16, "multiplier", {}, [](Case& c) { c.graph.find(Port::Q)->ragged_multiplier = 2; }},
      {18, "other lengths", {Padded}, [](Case& c) { c.graph.uid_at(Port::K) = c.graph.uid_at(Port::Q); }},
      {21, "shares row", {RaggedQ}, [](Case& c) { offsets_of(c, Port::Q)[1] = 8; }},
      {21, "not a multiple", {RaggedQ}, [](Case& c) { offsets_of(c, Port::Q)[1] = 17; }},
      {21, "offset[0] is -8", {RaggedQ}, [](Case& c) { offsets_of(c, Port::Q)[0] = -8; }},
      {21, "alias", {}, [](Case& c) { (c = rule_19_example()).graph.find(Port::Stats)->strides[1] = 5; }},
      {23, "entry 1 of batch 0", {Paged}, [](Case& c) { values_of(c, Port::PageTableK)[1] = 5; }},
      {24, "page_table_k", {Paged}, [](Case& c) { c.graph.attributes.max_seq_len_kv = 49; }},
      {24, "without a page table", {}, [](Case& c) { c.graph.attributes.max_seq_len_kv = 40; }},
      {26, "alignment", {}, [](Case& c) { c.graph.find(Port::Q)->alignment = 0; }},
      {27, "block_mask", {Backward, BlockMask}, [](Case&) {}},
      {32, "shares its tensor", {}, [](Case& c) { c.graph.uid_at(Port::O) = c.graph.uid_at(Port::Q); }},
  };
  for (const Breach& breach : breaches) {
    Case spec = small_case(breach.features);
    breach.apply(spec);
    try {
      resolve(spec);
      ADD_FAILURE() << "accepted: " << breach.names;
    } catch (const InvalidGraph& error) {
      EXPECT_EQ(error.rule(), breach.rule) << error.what();
      EXPECT_NE(std::string(error.what()).find(breach.names), std::string::npos) << error.what();
    }
  }
}

TEST(Problem, Rule20KeyLengthsAloneGoWithARaggedQuery) {
  const Problem problem = resolve(build_case({.features = {RaggedQ, Padded},
                                              .batches = 2,
                                              .max_queries = 3,
                                              .max_keys = 9,
                                              .queries = {1, 3},
                                              .keys = {4, 9},
                                              .q_packing = {.with_lengths = false}}));
  EXPECT_FALSE(problem.has(Port::SeqLenQ));
  EXPECT_EQ(problem.queries, (std::vector<int64_t>{1, 3}));
  EXPECT_EQ(problem.keys, (std::vector<int64_t>{4, 9}));
}

TEST(Problem, WhatAttestCannotRepresentIsNotCalledInvalid) {
  Case huge = small_case();
  huge.graph.find(Port::Q)->strides[0] = INT64_MAX;
  EXPECT_THROW(resolve(huge), Unsupported);

  Case ragged_bias = small_case({Bias, RaggedQ});
  ragged_bias.graph.find(Port::Bias)->ragged_offset = ragged_bias.graph.find(Port::Q)->ragged_offset;
  EXPECT_THROW(resolve(ragged_bias), Unsupported);
}

}  // namespace
}  // namespace attest
