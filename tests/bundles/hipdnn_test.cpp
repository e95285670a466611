// Reading hipDNN's graphs, side files and sweeps.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/bundles/hipdnn/loader.hpp"
#include "attest/bundles/hipdnn/tensor_files.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/random.hpp"
#include "bundles/support.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;
using enum Feature;
using Integers = std::vector<int64_t>;

const std::string kUpstream = "../shared/hipdnn-graphs/";

std::string notes_of(const LoadedCase& loaded) {
  std::string text;
  for (const std::string& note : loaded.notes) text += note + "\n";
  return text;
}

class Upstream : public testing::Test {
  void SetUp() override {
    if (!fs::exists(kUpstream)) GTEST_SKIP() << kUpstream << " is absent";
  }
};

TEST_F(Upstream, EveryGraphLoadsAndResolves) {
  const std::vector<CaseEntry> entries = entries_of(kUpstream);
  EXPECT_EQ(entries.size(), 20U);
  for (const CaseEntry& entry : entries) EXPECT_EQ(error_of([&] { resolve(entry.load().spec); }), "") << entry.label;
}

TEST_F(Upstream, ConfigGivesLengthsTablesAndBlocks) {
  const LoadedCase padded = load_one(kUpstream + "fwd_padded");
  EXPECT_EQ(resolve(padded.spec).keys, (Integers{96, 40, 33}));
  EXPECT_EQ(padded.claims.at("hipkernel:flydsl_sdpa_cdna"), std::set<std::string>{"gfx942"});

  const Problem mixed = resolve(load_one(kUpstream + "fwd_paged_ragged_q").spec);
  EXPECT_EQ(mixed.layout(Port::V).pages[1], (Integers{2, 3, 5}));
  EXPECT_EQ(mixed.layout(Port::Stats).origins, (Integers{0, 40, 48, 48}));
  EXPECT_EQ(resolve(load_one(kUpstream + "fwd_ragged_multiplier").spec).queries, (Integers{256, 256, 256}));
}

TEST_F(Upstream, RecipesGiveScalarsAndCycle) {
  EXPECT_EQ(resolve(load_one(kUpstream + "fwd_runtime_scale").spec).scale, 2);
  EXPECT_EQ(resolve(load_one(kUpstream + "sweep_ragged_head_major_stats").spec).queries, (Integers{32, 32}));
}

class Hipdnn : public FolderTest {
 protected:
  std::string write_graph(const Case& spec, const std::string& name = "G.json") const {
    return write(name, pretty_json(graph_to_json(spec.graph)));
  }
  void write_meta(const std::string& members) const {
    write("G.meta.json", R"({"format_version": 2, )" + members + "}");
  }
  std::string load_error(const std::string& name = "G.json") const {
    return error_of([&] { resolve(load_one(path(name)).spec); });
  }
  TensorData write_tensors(const Case& spec, const std::string& prefix = "G.") const {
    TensorData data = materialize(resolve(spec));
    for (const auto& [uid, buffer] : data) hipdnn::write_tensor_file(hipdnn::tensor_file(path(prefix), uid), buffer);
    return data;
  }
};

TEST_F(Hipdnn, WalkIsSortedCountsWhatItSkipsAndSurvivesBadFiles) {
  const Case spec = build_case(small_blueprint());
  write_graph(spec, "b/G.json");
  write("b/G.meta.json", R"({"format_version": 1})");
  write("a/broken.json", "{");
  save_case(path("c.json"), spec);
  write("conv.json", R"({"nodes": [{"type": "ConvolutionFwdAttributes"}], "tensors": []})");
  write("other.json", R"({"nodes": [1]})");
  write("misspelt.json", R"({"nodes": [{"type": "SDPAAttributes"}], "tensors": []})");
  fs::create_directory_symlink(path(""), path("b/loop"));

  std::vector<std::string> seen;
  const SkipCounts skipped = walk_cases({path("")}, {}, [&](const CaseEntry& entry) {
    seen.push_back(entry.name.string() + (error_of([&] { entry.load(); }).empty() ? "" : "!"));
  });
  EXPECT_EQ(seen, (std::vector<std::string>{"a/broken!", "b/G", "c", "misspelt!"}));
  EXPECT_EQ(skipped.other_operations, 1);
  EXPECT_EQ(skipped.unrelated_files, 1);
  EXPECT_EQ(load_one(path("c.json")).spec, spec);
  EXPECT_TRUE(contains(load_error("conv.json"), "conv.json: the graph has no SDPA node"));
  EXPECT_TRUE(contains(load_error("other.json"), "other.json: neither"));
  EXPECT_TRUE(contains(load_error("absent.json"), "absent.json: cannot read"));
}

TEST_F(Hipdnn, ByteOrderMarkAndCrlfChangeNothing) {
  const std::string file = write_graph(build_case(small_blueprint({Paged})));
  const Case plain = load_one(file).spec;
  std::string text = "\xEF\xBB\xBF";
  for (const char c : read_file(file)) text += c == '\n' ? "\r\n" : std::string(1, c);
  EXPECT_EQ(load_one(write("G.json", text)).spec, plain);
}

// Whichever of a valid case's integer tensors are given, the rest can be made to fit.
TEST_F(Hipdnn, MissingIntegersAreCompletedValidly) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    Blueprint plan = small_blueprint({Stats});
    for (const Feature feature : {Padded, RaggedQ, RaggedKv, Paged, PackedTable})
      plan.features.set(feature, random.chance(0.5));
    for (Packing* packing : {&plan.q_packing, &plan.kv_packing}) {
      *packing = {.with_lengths = random.chance(0.5), .row_offsets = random.chance(0.5)};
    }
    if (random.chance(0.5)) plan.arrangements[Port::Stats].order = AxisOrder::BHSD;
    plan.shared_table = random.chance(0.5);
    const Case spec = build_case(plan);
    Json inputs = Json::object();
    for (const auto& [uid, values] : spec.integers) {
      if (seed % 2 == 0 || spec.graph.find(uid)->ragged_offset || random.chance(0.5)) continue;
      inputs[std::to_string(uid)] = {{"kind", "values"}, {"values", values}, {"repeat", false}};
    }
    const Json meta = {{"format_version", 2}, {"seed", seed}, {"inputs", inputs}};
    const hipdnn::Sources sources{"G", JsonField::adopt(graph_to_json(spec.graph), "G"),
                                  JsonField::adopt(meta, "meta")};
    EXPECT_EQ(error_of([&] { resolve(hipdnn::load(sources, {}).spec); }), "") << "seed " << seed;
  }
}

TEST_F(Hipdnn, TheSeedDecidesDrawnLengths) {
  const std::string file = write_graph(build_case(small_blueprint({Padded})));
  const auto keys = [&](uint64_t seed) { return resolve(load_one(file, {.seed = seed}).spec).keys; };
  EXPECT_EQ(keys(1), keys(1));
  EXPECT_NE(keys(1), keys(2));
  EXPECT_EQ(keys(1)[0], 40);
}

TEST_F(Hipdnn, MetaRecipes) {
  const Case spec = build_case(small_blueprint({Padded, ScaleTensor, Sink, DropoutPhilox}));
  const auto uid = [&](Port port) { return *spec.graph.uid_at(port); };
  write_graph(spec);
  write_meta(fmt::format(R"("expected_rejection": true, "config": {{"sinks": [1, 2], "seq_lens_q": [1, 1, 1]}},
      "inputs": {{"{}": {{"seed": 5}}, "{}": {{"kind": "values", "values": [4, 2]}},
                  "{}": {{"kind": "fixed", "value": 9007199254740993}}}})",
                         uid(Port::Scale), uid(Port::SeqLenQ), uid(Port::Seed)));
  const LoadedCase loaded = load_one(path("G.json"));
  EXPECT_TRUE(loaded.expected_rejection);
  EXPECT_EQ(loaded.spec.recipes.at(uid(Port::Scale)), (Recipe{.lo = 0.1, .hi = 1, .seed = 5}));
  EXPECT_EQ(loaded.spec.recipes.at(uid(Port::Sink)).values, (std::vector{1.0, 2.0}));
  EXPECT_EQ(loaded.spec.integers.at(uid(Port::SeqLenQ)), (Integers{4, 2, 4}));
  EXPECT_EQ(loaded.spec.integers.at(uid(Port::Seed)), Integers{9007199254740993});

  write_meta(fmt::format(R"("inputs": {{"{}": {{"kind": "values", "values": [4, 2], "repeat": false}}}})",
                         uid(Port::SeqLenQ)));
  EXPECT_TRUE(contains(load_error(), "2 values for the 3 elements"));
  write("G.meta.json", R"({"format_version": 3})");
  EXPECT_TRUE(contains(load_error(), "G.meta.json: format_version: 3 is outside"));
}

TEST_F(Hipdnn, TensorFilesGiveBytesIntegersAndScalars) {
  Blueprint plan = small_blueprint({RaggedQ, Paged, PackedTable, ScaleTensor});
  plan.q_packing = {.gap = 2, .shuffled = true};
  const Case spec = build_case(plan);
  const TensorData data = write_tensors(spec);
  const LoadedCase loaded = load_one(write_graph(spec), {.seed = 99});
  EXPECT_EQ(loaded.spec.integers, spec.integers);
  EXPECT_EQ(resolve(loaded.spec).scale, 0.25);
  EXPECT_TRUE(loaded.inputs == data);
  EXPECT_EQ(loaded.outputs.size(), 1U);
}

TEST_F(Hipdnn, TensorFilesMustAllBeThereAndExact) {
  Blueprint plan = small_blueprint({RaggedQ});
  plan.q_packing.gap = 1;
  const Case spec = build_case(plan);
  write_tensors(spec);
  write_graph(spec);
  const fs::path query = hipdnn::tensor_file(path("G."), *spec.graph.uid_at(Port::Q));
  const uint64_t size = fs::file_size(query);
  for (const uint64_t wrong : {size - 2, size + 2}) {
    fs::resize_file(query, wrong);
    EXPECT_TRUE(contains(load_error(), fmt::format("{} bytes, but the tensor spans {}", wrong, size)));
  }
  fs::resize_file(query, size + 2 * 8 * 2);
  EXPECT_TRUE(contains(notes_of(load_one(path("G.json"))), "ends at offset[B]"));
  fs::remove(query);
  const LoadedCase loaded = load_one(path("G.json"));
  EXPECT_FALSE(loaded.inputs);
  EXPECT_TRUE(contains(notes_of(loaded), "has no .bin file"));
}

TEST_F(Hipdnn, AMisspeltKeyOfAGraphIsNamedAndAForeignOneIsIgnored) {
  const Json graph = graph_to_json(build_case(small_blueprint()).graph);
  const auto error_with = [&](const std::string& pointer, const Json& value) {
    Json edited = graph;
    edited[Json::json_pointer(pointer)] = value;
    write("G.json", edited.dump());
    return load_error();
  };
  EXPECT_TRUE(contains(error_with("/tensors/0/aligment", 2), "aligment: unknown key; did you mean \"alignment\"?"));
  EXPECT_TRUE(contains(error_with("/is_overide_shape_enabled", true), "\"is_override_shape_enabled\"?"));
  EXPECT_TRUE(contains(error_with("/nodes/0/atributes/left_bound", 2), "\"attributes\"?"));
  EXPECT_TRUE(contains(error_with("/nodes/0/left_bound", 2), "belongs under \"attributes\""));
  EXPECT_TRUE(contains(error_with("/nodes/0/attributes/generate_stat", false), "\"generate_stats\"?"));
  EXPECT_TRUE(contains(error_with("/nodes/0/inputs/atn_mask_tensor_uid", 1), "\"attn_mask_tensor_uid\"?"));
  EXPECT_EQ(error_with("/tensors/0/reordering", "none"), "");
  EXPECT_EQ(error_with("/preferred_engine_id", 3), "");
}

TEST_F(Hipdnn, AMisspeltSideFileOrKeyOfOneIsNamed) {
  write_graph(build_case(small_blueprint({Padded})));
  for (const auto& [name, content, meant] :
       {std::tuple{"G.meta.json", R"({"format_version": 1, "sede": 1})", "\"seed\"?"},
        {"G.meta.json", R"({"format_version": 1, "expect_rejection": true})", "\"expected_rejection\"?"},
        {"G.support.json", R"({"version": 1, "claims": {}, "claim": {}})", "\"claims\"?"},
        {"G.meta.JSON", R"({"format_version": 1})", "\"G.meta.json\"?"},
        {"G.metadata.json", R"({"format_version": 1})", "\"G.meta.json\"?"},
        {"G.suport.json", R"({"version": 1, "claims": {}})", "\"G.support.json\"?"}}) {
    const std::string file = write(name, content);
    EXPECT_TRUE(contains(load_error(), meant));
    fs::remove(file);
  }
  write("G.data.json", R"({"unrelated": 1})");
  write("G.support.json", R"({"version": 1, "claims": {"e": {"GFX942": ["linux"]}}})");
  EXPECT_EQ(load_one(path("G.json")).claims, (SupportClaims{{"e", {"gfx942"}}}));
  write("G.meta.json", R"({"format_version": 1, "config": {"seq_len_q": [1, 1, 1], "sink": false}})");
  EXPECT_TRUE(
      contains(notes_of(load_one(path("G.json"))), "config.seq_len_q is not read; did you mean \"seq_lens_q\"?"));
  EXPECT_FALSE(contains(notes_of(load_one(path("G.json"))), "sink"));
}

TEST_F(Hipdnn, AWalkSkipsNoFileThatIsNearlyACase) {
  const Case spec = build_case(small_blueprint());
  save_case(path("a.JSON"), spec);
  write("b.json", R"({"format": "attest_case"})");
  write("c.json", R"({"Format": "attest-recipes"})");
  write("d.json", R"({"node": [], "tensors": []})");
  write("e/sweep.json", R"({"version": 1, "cases": []})");
  write("lock.json", R"({"format": "attest-lock"})");
  std::vector<std::string> errors;
  const SkipCounts skipped =
      walk_cases({path("")}, {}, [&](const CaseEntry& entry) { errors.push_back(error_of([&] { entry.load(); })); });
  ASSERT_EQ(errors.size(), 5U);
  EXPECT_EQ(errors[0], "");
  EXPECT_TRUE(contains(errors[1], "\"attest_case\" is no format; did you mean \"attest-case\"?"));
  EXPECT_TRUE(contains(errors[2], "\"format\"?"));
  EXPECT_TRUE(contains(errors[3], "\"nodes\"?"));
  EXPECT_TRUE(contains(errors[4], "graph.template.json: cannot read"));
  EXPECT_EQ(skipped.unrelated_files, 1);
}

TEST_F(Hipdnn, LeftBoundHasCudnnsMeaningUnlessAsked) {
  Blueprint plan = small_blueprint();
  plan.attributes.left_bound = 3;
  const std::string file = write_graph(build_case(plan));
  EXPECT_EQ(resolve(load_one(file).spec).band.left, 3);
  EXPECT_TRUE(contains(notes_of(load_one(file)), "--older-left-bound"));
  EXPECT_EQ(resolve(load_one(file, {.older_left_bound = true}).spec).band.left, 4);
  plan.attributes.left_bound = -1;
  EXPECT_FALSE(resolve(load_one(write_graph(build_case(plan)), {.older_left_bound = true}).spec).band.left);
}

TEST_F(Hipdnn, OlderFormsAreNamed) {
  EXPECT_EQ(notes_of(load_one(write_graph(build_case(small_blueprint())))), "");

  Blueprint plan = small_blueprint({Padded});
  plan.attributes = {.causal_mask = true, .mma_core_mode = "float"};
  Case spec = build_case(plan);
  spec.graph.attributes.padding_mask = false;
  const std::string notes = notes_of(load_one(write_graph(spec)));
  for (const char* form : {"causal_mask is", "padding_mask false", "mma_core_mode", "1/sqrt(D)"}) {
    EXPECT_TRUE(contains(notes, form));
  }

  spec.graph.find(Port::SeqLenQ)->dims = {4};
  spec.graph.find(Port::SeqLenQ)->strides = {1};
  write_graph(spec);
  EXPECT_TRUE(contains(load_error(), "running sums"));

  plan = small_blueprint({RaggedQ});
  plan.q_packing.row_offsets = true;
  spec = build_case(plan);
  Tensor& query = *spec.graph.find(Port::Q);
  std::swap(query.dims[1], query.dims[2]);
  std::swap(query.strides[1], query.strides[2]);
  write_graph(spec);
  EXPECT_TRUE(contains(load_error(), "[B,S,H,D] order"));
}

TEST_F(Hipdnn, AbsurdGraphsAreRefused) {
  const auto error_with = [&](Features features, Port port, const Integers& dims, const Integers& strides) {
    Case spec = build_case(small_blueprint(features));
    if (!dims.empty()) spec.graph.find(port)->dims = dims;
    if (!strides.empty()) spec.graph.find(port)->strides = strides;
    write_graph(spec);
    return load_error();
  };
  EXPECT_TRUE(contains(error_with({}, Port::Q, {INT64_MAX, 2, 5, 8}, {}), "above the limit"));
  EXPECT_TRUE(contains(error_with({RaggedQ}, Port::Q, {INT32_MAX, 2, 5, 8}, {}), "above the limit"));
  EXPECT_TRUE(contains(error_with({}, Port::K, {}, {INT64_MAX, INT64_MAX, 8, 1}), "limit of 1 TiB"));
  EXPECT_TRUE(contains(error_with({RaggedQ}, Port::Q, {}, {1, 1, INT64_MAX, 1}), "overflow"));
  write("G.json", std::string(100'000, '['));
  EXPECT_TRUE(contains(load_error(), "nested deeper"));
}

class Sweep : public Hipdnn {
 protected:
  Sweep() {
    Json graph = graph_to_json(spec_.graph);
    graph["nodes"][0]["attributes"]["right_bound"] = "${case.mask.right}";
    graph["tensors"][0]["dims"] = "${case.dims}";
    graph["tensors"][0]["alignment"] = "${case.alignment}";
    write("graph.template.json", graph.dump());
  }

  Json entry(const std::string& id) const {
    const Tensor& first = spec_.graph.tensors[0];
    Json tensors = Json::array();
    tensors.push_back({{"uid", first.uid}, {"dims", first.dims}});
    return {{"id", id}, {"values", {{"mask", {{"right", 2}}}, {"alignment", 64}, {"tensors", tensors}}}};
  }
  void write_sweep(const std::vector<Json>& cases) const {
    write("sweep.json", Json{{"version", 2}, {"cases", cases}}.dump());
  }

  const Case spec_ = build_case(small_blueprint({Sink}));
};

TEST_F(Sweep, FillsPlaceholdersThenPatches) {
  Json patched = entry("../patched");
  const Uid query = *spec_.graph.uid_at(Port::Q);
  patched["values"]["tensors"][0]["alignment"] = 32;
  patched["absent_tensors"] = {*spec_.graph.uid_at(Port::Sink)};
  patched["add_tensors"] = Json::parse(R"([{"uid": 90, "dims": [1], "strides": [1], "data_type": "float"}])");
  patched["node_patches"] = Json::parse(R"([{"node": 0, "section": "inputs", "set": {"scale_tensor_uid": 90}},
                                            {"node": 0, "section": "attributes", "remove": ["attn_scale_value"]}])");
  patched["tensor_patches"] = Json::parse(R"([{"uid": 90, "set": {"value": 0.5, "value_type": "Float32Value"}}])");
  write_sweep({entry("plain"), patched});
  write("support.json", R"({"version": 1, "claims": {"e": [{"cases": ["plain"], "support": {"gfx950": ["linux"]}}]}})");

  const std::vector<CaseEntry> entries = entries_of(path(""));
  ASSERT_EQ(entries.size(), 2U);
  const LoadedCase plain = load_one(entries[0].label);
  EXPECT_EQ(plain.spec.graph.attributes.right_bound, 2);
  EXPECT_EQ(plain.spec.graph.find(query)->alignment, 64);
  EXPECT_EQ(plain.claims, (SupportClaims{{"e", {"gfx950"}}}));

  const Problem problem = resolve(entries[1].load().spec);
  EXPECT_EQ(entries[1].name, "_.._patched");
  EXPECT_FALSE(problem.has(Port::Sink));
  EXPECT_EQ(problem.tensor(Port::Q).alignment, 32);
  EXPECT_EQ(problem.scale, 0.5);
  EXPECT_TRUE(entries[1].load().claims.empty());
}

TEST_F(Sweep, ABadCaseSpoilsOnlyItself) {
  std::vector<Json> cases{entry("a"), entry("b"), entry("c"), entry("d")};
  cases[0]["values"].erase("mask");
  cases[1]["values"]["dims"] = cases[1]["values"]["tensors"][0]["dims"];
  cases[1]["values"].erase("tensors");
  cases[2]["golden"]["path"] = "../elsewhere/tensors.dvc";
  cases[3]["golden"]["path"] = "golden/d/tensors.dvc";
  write_sweep(cases);
  const TensorData data = write_tensors(spec_, "golden/d/");
  EXPECT_TRUE(contains(load_error("sweep.json#a"), "cases[0]: no value for the placeholder ${case.mask.right}"));
  EXPECT_TRUE(contains(load_error("sweep.json#b"), "values.tensors has no dims"));
  EXPECT_TRUE(contains(load_error("sweep.json#c"), "inside the sweep's folder"));
  EXPECT_TRUE(contains(load_error("sweep.json#e"), "no case \"e\""));
  EXPECT_TRUE(load_one(path("sweep.json#d")).inputs == data);
}

TEST_F(Sweep, AMisspeltKeyIsNamed) {
  const auto error_with = [&](const std::string& pointer, const std::string& value) {
    Json edited = entry("a");
    edited[Json::json_pointer(pointer)] = Json::parse(value);
    write_sweep({edited});
    return load_error("sweep.json");
  };
  EXPECT_TRUE(contains(error_with("/node_patch", "[]"), "node_patch: unknown key; did you mean \"node_patches\"?"));
  EXPECT_TRUE(contains(error_with("/node_patches", R"([{"node": 0, "sett": {}}])"), "\"set\"?"));
  EXPECT_TRUE(contains(error_with("/node_patches", R"([{"node": 0, "secton": "inputs", "set": {}}])"), "\"section\"?"));
  EXPECT_TRUE(contains(error_with("/node_patches", R"([{"node": 0, "assign": {}}])"), "neither \"set\" nor"));
  const std::string removal = R"([{"node": 0, "section": "attributes", "remove": ["right_bond"]}])";
  EXPECT_TRUE(contains(error_with("/node_patches", removal), "\"right_bound\"?"));
  EXPECT_TRUE(contains(error_with("/values/tensors/0/aligment", "2"), "\"alignment\"?"));
  EXPECT_EQ(error_with("/comment", "1"), "");
  write("Support.json", R"({"version": 1, "claims": {}})");
  EXPECT_TRUE(contains(load_error("sweep.json"), "\"support.json\"?"));
}

TEST_F(Sweep, TheSupportFileIsReadOnceForAllCases) {
  write_sweep({entry("first"), entry("second"), entry("third")});
  write("support.json", R"({"version": 1, "claims": {"e": [{"cases": ["first", "secnd"], "support": {"a": ["linux"]}},
                                                           {"cases": ["first"], "support": {"b": ["linux"]}}]}})");
  const std::vector<CaseEntry> entries = entries_of(path(""));
  EXPECT_EQ(entries.at(0).load().claims, (SupportClaims{{"e", {"a", "b"}}}));
  EXPECT_TRUE(contains(notes_of(entries.at(1).load()), "such as \"secnd\"; did you mean \"second\"?"));
  EXPECT_FALSE(contains(notes_of(entries.at(2).load()), "support"));

  // So a fault in it shows before any case is loaded, and once.
  write("support.json", R"({"version": 1, "claims": {"e": [{"case": [], "support": {}}]}})");
  EXPECT_EQ(entries_of(path("")).size(), 1U);
  EXPECT_TRUE(contains(load_error("sweep.json"), "\"cases\" is missing; is \"case\" meant to be it?"));
}

TEST_F(Sweep, PlaceholdersCannotFillTheMemory) {
  Json graph = graph_to_json(spec_.graph);
  graph["many"] = std::vector<std::string>(10'000, "${case.big}");
  write("graph.template.json", graph.dump());
  write_sweep({{{"id", "a"}, {"values", {{"big", std::string(1 << 20, 'x')}}}}});
  EXPECT_TRUE(contains(load_error("sweep.json"), "expand to over 16 MiB"));
}

}  // namespace
}  // namespace attest
