// JSON, graph and case files, atomic writes, and child processes.
#include "attest/reference/support/files.hpp"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"
#include "attest/reference/support/process.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {
namespace {

template <class Error>
void expect_refusal(const std::string& text, const std::string& message) {
  try {
    read_case(JsonField::parse(text, "case.json"));
    ADD_FAILURE() << "accepted; wanted: " << message;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(message), std::string::npos) << error.what();
  }
}

std::string plain_case_with(const std::string& pointer, const Json& value) {
  Json json = case_to_json(build_case({}));
  json[Json::json_pointer(pointer)] = value;
  return compact_json(json);
}

TEST(CaseFile, RoundTripsForwardAndBackward) {
  using enum Feature;
  for (const Features features : {Features::all().without({Backward, BiasGradient, SinkGradient}),
                                  Features{Backward, RaggedQ, Bias, BiasGradient}}) {
    const Case spec =
        build_case({.features = features,
                    .attributes = {.deterministic = true, .scale = 0.1F, .softcap = 3.0F, .left_bound = 5},
                    .baked_scale = true,
                    .seed = UINT64_MAX,
                    .recipes = {{Port::Bias, {.kind = Recipe::Kind::Sprinkled, .value = -HUGE_VAL, .density = 0.1}},
                                {Port::K, {.lead = LeadColumn{1, 2, 3, 4}, .seed = 9}}},
                    .options = {{"rounding", "rtz"}},
                    .placement = {.straddle = true}});
    EXPECT_EQ(read_case(JsonField::parse(pretty_json(case_to_json(spec)), "")), spec);
  }
}

// If this fails, stored cases have changed their meaning.
TEST(CaseFile, EachVersionStillGivesTheSameBytes) {
  const auto hash_of = [](const char* path) {
    Hasher hash;
    for (const auto& [uid, buffer] : materialize(resolve(read_case(JsonField::load(path))))) {
      std::vector<std::byte> bytes(buffer.size());
      buffer.read(0, bytes);
      hash.add(bytes);
    }
    return hash.hex();
  };
  EXPECT_EQ(hash_of("tests/samples/case-v1.json"), "aa3435b84e1eb1a059f5d3c67036e0ed");
  EXPECT_EQ(hash_of("tests/samples/case-v2.json"), "3d04240fae87609ba91aa6aa440c1200");
}

TEST(CaseFile, BadInputNamesTheFileTheFieldAndTheCause) {
  expect_refusal<InputError>("{\"a\": 1,\n]", "case.json: not valid JSON: parse error at line 2");
  expect_refusal<InputError>(std::string(100000, '['), "nested deeper than 64");
  expect_refusal<InputError>(R"({"seed": 1, "seed": 2})", "\"seed\" appears twice");
  expect_refusal<InputError>(plain_case_with("/version", 3), "case.json: version: version 3 needs a newer attest");
  expect_refusal<InputError>(plain_case_with("/sede", 2), "sede: unknown key");
  expect_refusal<InputError>(plain_case_with("/graph/tensors/1/dims/2", "x"),
                             "graph.tensors[1].dims[2]: expected an integer");
  expect_refusal<InputError>(plain_case_with("/graph/tensors/0/data_type", "bf16"), "\"bf16\" is not a data type");
  expect_refusal<InputError>(plain_case_with("/graph/nodes/0/attributes/diagonal_alignment", "BOTTOM_RIGTH"),
                             "not one of TOP_LEFT, BOTTOM_RIGHT");
}

TEST(CaseFile, WhatIsNotHandledIsRefusedByName) {
  expect_refusal<Unsupported>(plain_case_with("/graph/nodes/0/attributes/logit_cap", 3), "attributes.logit_cap");
  expect_refusal<Unsupported>(plain_case_with("/graph/nodes/0/inputs/tree_mask_tensor_uid", 1), "tree_mask");
  expect_refusal<Unsupported>(plain_case_with("/graph/tensors/0/data_type", "int4"), "int4");
}

TEST(Files, AFailedWriteLeavesTheEarlierFileAndNothingElse) {
  const std::filesystem::path folder = testing::TempDir() + "attest-files-" + std::to_string(getpid());
  write_file(folder / "kept", "earlier");
  const auto fail_halfway = [](const std::filesystem::path& temporary) {
    write_file(temporary, "half");
    throw InputError("disk full");
  };
  EXPECT_THROW(replace_file(folder / "kept", fail_halfway), InputError);
  EXPECT_EQ(read_file(folder / "kept"), "earlier");
  EXPECT_THROW(read_file(folder / "kept", 3), InputError);
  EXPECT_EQ(std::filesystem::remove_all(folder), 2U);
}

TEST(ChildProcess, ExchangesLinesAndSaysHowItEnded) {
  ChildProcess child({"sh", "-c", "read line; echo \"got $line\"; read line; exit 7"});
  EXPECT_EQ(child.receive_line(0.01), std::nullopt);
  EXPECT_FALSE(child.ended());
  child.send_line("one", 60);
  EXPECT_EQ(child.receive_line(60), "got one");
  child.send_line("two", 60);
  EXPECT_EQ(child.receive_line(60), std::nullopt);
  EXPECT_EQ(child.stop(), "exited with status 7");
  EXPECT_THROW(ChildProcess({"/no/such/program"}), InputError);
}

TEST(ChildProcess, OutlivesTheThreadThatStartedIt) {
  std::optional<ChildProcess> child;
  std::thread([&] { child.emplace(std::vector<std::string>{"cat"}); }).join();
  for (const std::string line : {"one", "two"}) {
    child->send_line(line, 60);
    EXPECT_EQ(child->receive_line(60), line);
  }
}

}  // namespace
}  // namespace attest
