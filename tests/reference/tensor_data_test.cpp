#include "attest/reference/tensor_data.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using enum Feature;

Problem problem_with(Features features) {
  return resolve(build_case({.features = features,
                             .batches = 2,
                             .q_heads = 2,
                             .k_heads = 2,
                             .v_heads = 2,
                             .max_queries = 3,
                             .max_keys = 20,
                             .qk_dim = 8,
                             .v_dim = 8,
                             .queries = {3, 1},
                             .keys = {17, 5},
                             .kv_packing = {.first_row = 2, .gap = 3, .shuffled = true},
                             .seed = 7}));
}

TEST(SparseBuffer, ReadsPoisonWhereNothingWasWrittenAndHoldsOnlyTouchedPages) {
  SparseBuffer buffer(uint64_t{1} << 36, 0x0807060504030201);
  const uint64_t page_edge = (uint64_t{1} << 33) - 2;
  const std::array<std::byte, 4> written{std::byte{9}, std::byte{9}, std::byte{9}, std::byte{9}};
  buffer.write(page_edge, written);

  uint64_t seen = 0;
  buffer.read(page_edge - 2, std::as_writable_bytes(std::span(&seen, 1)));
  EXPECT_EQ(seen, 0x0403090909090605U);
  buffer.read(3, std::as_writable_bytes(std::span(&seen, 1)));
  EXPECT_EQ(seen, 0x0302010807060504U);
  EXPECT_EQ(buffer.touched_pages().size(), 2U);
  EXPECT_THROW(buffer.write(buffer.size() - 3, written), std::out_of_range);
}

TEST(SparseBuffer, EqualityLooksAtBytesAndNotAtPages) {
  const SparseBuffer untouched(10000);
  SparseBuffer touched = untouched;
  write_bits(touched, DataType::UInt8, 9999, 0xFF);
  EXPECT_EQ(touched, untouched);
  write_bits(touched, DataType::UInt8, 9999, 0);
  EXPECT_NE(touched, untouched);
  EXPECT_NE(untouched, SparseBuffer(10000, 0));
}

TEST(Materialize, DenseRaggedAndPagedFormsHoldTheSameElements) {
  const Problem dense = problem_with({Padded});
  const TensorData dense_data = materialize(dense);
  for (const Features features : {Features{RaggedQ, RaggedKv}, Features{Paged}}) {
    const Problem other = problem_with(features);
    const TensorData data = materialize(other, {}, 2);
    for (const Index4& index : {Index4{0, 0, 0, 0}, Index4{0, 1, 16, 7}, Index4{1, 1, 4, 3}}) {
      EXPECT_EQ(read_element(other, data, Port::K, index), read_element(dense, dense_data, Port::K, index));
      EXPECT_NE(read_element(other, data, Port::K, index), read_element(other, data, Port::V, index));
    }
  }
}

TEST(Materialize, Rule34EveryUnusedInputElementAndEveryOutputIsNan) {
  for (const Features features : {Features{Padded, Bias}, Features{RaggedQ, RaggedKv}, Features{Paged}}) {
    const Problem problem = problem_with(features);
    const TensorData data = materialize(problem);
    const auto count_numbers = [&](Port port) {
      const Layout& layout = problem.layout(port);
      int64_t numbers = 0;
      for (int64_t offset = 0; offset < layout.span; ++offset) {
        numbers += std::isnan(decode(layout.type, read_bits(data.at(layout.uid), layout.type, offset))) ? 0 : 1;
      }
      return numbers;
    };
    EXPECT_EQ(count_numbers(Port::Q), (3 + 1) * 2 * 8);
    EXPECT_EQ(count_numbers(Port::K), (17 + 5) * 2 * 8);
    EXPECT_EQ(count_numbers(Port::O), 0);
    if (problem.has(Port::Bias)) {
      EXPECT_EQ(count_numbers(Port::Bias), (3 * 17 + 1 * 5) * 2);
    }
  }
}

TEST(Materialize, BothPoisonsAreNanInEveryFloatingType) {
  using enum DataType;
  for (const DataType type : {Float, Half, BFloat16, Double, Fp8E4M3, Fp8E5M2, Fp8E4M3Fnuz, Fp8E5M2Fnuz}) {
    for (const uint64_t poison : {input_poison(type), output_poison(type)}) {
      EXPECT_TRUE(std::isnan(decode(type, read_bits(SparseBuffer(64, poison), type, 1)))) << name_of(type);
    }
  }
}

TEST(Materialize, ASampleFillsOnlyItsHeadsAndAnAbsurdSizeIsRefused) {
  const Problem problem = problem_with({Padded});
  const TensorData data = materialize(problem, {{1, 1, 0, 1}});
  EXPECT_EQ(read_element(problem, data, Port::V, {1, 1, 4, 0}),
            read_element(problem, materialize(problem), Port::V, {1, 1, 4, 0}));
  EXPECT_TRUE(std::isnan(read_element(problem, data, Port::V, {1, 0, 4, 0})));
  EXPECT_THROW(materialize(resolve(build_case({.max_keys = INT32_MAX}))), Unsupported);
}

TEST(Recipe, EachKindFillsWhatItSays) {
  const auto row = [](const Recipe& recipe, int64_t index) {
    std::vector<double> values(4000);
    fill_row(recipe, 1, 0, {2, 1, 9, 4000}, {1, 0, index, 0}, values);
    return values;
  };
  double sum = 0;
  double squares = 0;
  for (const double value : row(Recipe::bell(3), 0)) {
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 4000, 0, 0.2);
  EXPECT_NEAR(squares / 4000, 9, 0.6);
  EXPECT_LT(row({.kind = Recipe::Kind::Alternating, .lo = 1, .hi = 2}, 3)[5], -1);
  EXPECT_EQ(row({.kind = Recipe::Kind::Values, .values = {0, 1, 2, 3, 4, 5, 6}}, 1)[2], (10 * 4000 + 2) % 7);
  EXPECT_EQ(row({.kind = Recipe::Kind::Indicator, .first_row = 2}, 5)[3], 1);
  EXPECT_EQ(row({.kind = Recipe::Kind::Indicator, .first_row = 2, .batch = 0}, 5)[3], 0);
  EXPECT_EQ(row({.lead = LeadColumn{1, 2, 100, 4}}, 4)[0], 109);
}

}  // namespace
}  // namespace attest
