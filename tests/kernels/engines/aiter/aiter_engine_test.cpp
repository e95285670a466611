// Routing and planning, on a made-up tree whose code objects hold no code.
#include "attest/kernels/engines/aiter/aiter_engine.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <set>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

const std::string kForwardColumns = "dtype,hdim_q,hdim_v,mask,mode,bf16_cvt,ts_qo,ts_kv";
const std::string kBackwardColumns = "dtype,hdim_q,hdim_v,mask,atomic32,pssk,pddv,mode,bf16_cvt,ts_qo,ts";

Blueprint dense(int64_t queries = 40, int64_t keys = 72) {
  return {.batches = 2, .q_heads = 2, .k_heads = 2, .v_heads = 2, .max_queries = queries, .max_keys = keys};
}

Blueprint ragged(std::vector<int64_t> queries, std::vector<int64_t> keys) {
  Blueprint blueprint = dense();
  blueprint.features = {Feature::RaggedQ, Feature::RaggedKv};
  blueprint.queries = std::move(queries);
  blueprint.keys = std::move(keys);
  return blueprint;
}

Blueprint backward(int64_t queries, int64_t keys) {
  Blueprint blueprint = dense(queries, keys);
  blueprint.features.set(Feature::Backward);
  return blueprint;
}

Blueprint paged(int64_t queries = 1) {
  Blueprint blueprint = dense(queries, 40);
  blueprint.features = {Feature::Paged};
  blueprint.attributes.scale = 1 / std::sqrt(128.0F);
  blueprint.arrangements = {{Port::Q, {AxisOrder::BSHD}}, {Port::O, {AxisOrder::BSHD}}};
  return blueprint;
}

Blueprint banded(Blueprint blueprint, std::optional<int64_t> left, std::optional<int64_t> right, Diagonal diagonal) {
  blueprint.attributes.left_bound = left;
  blueprint.attributes.right_bound = right;
  blueprint.attributes.diagonal_alignment = diagonal;
  return blueprint;
}

template <class Edit>
Blueprint with(Blueprint blueprint, const Edit& edit) {
  edit(blueprint);
  return blueprint;
}

uint32_t argument(const Launch& launch, size_t position) {
  uint32_t value = 0;
  std::memcpy(&value, &launch.arguments.at(position), sizeof value);
  return value;
}

std::vector<uint64_t> table_named(const Plan& plan, const std::string& name) {
  std::vector<uint64_t> values;
  for (const Scratch& scratch : plan.scratch) {
    for (uint64_t at = 0; scratch.name == name && at < scratch.bytes.size() / 4; ++at) {
      values.push_back(read_bits(scratch.bytes, DataType::Int32, at));
    }
  }
  return values;
}

class AiterEngine : public testing::Test {
 protected:
  AiterEngine() {
    add_table("gfx950/fmha_v3_fwd/fmha_fwd.csv", kForwardColumns,
              {{"plain", "bf16,128,128,0,0,0,256,64"},
               {"causal", "bf16,128,128,2,0,0,256,64"},
               {"group", "bf16,128,128,0,1,0,256,64"},
               {"causal_group", "bf16,128,128,2,1,0,256,64"},
               {"fp8", "fp8bf16,128,128,0,0,0,256,128"}});
    add_table("gfx942/fmha_v3_fwd/fmha_fwd.csv", kForwardColumns,
              {{"rtna", "bf16,128,128,0,0,1,256,32"}, {"rtz", "bf16,128,128,0,0,2,256,32"}}, {"MI300", "MI308"});
    add_table("gfx942/fmha_v3_bwd/fmha_bwd_odo.csv", kBackwardColumns,
              {{"odo", "bf16,128,128,0,0,0,0,0,3,0,128"}, {"odo64", "bf16,64,64,0,0,0,0,0,3,0,128"}});
    add_table("gfx942/fmha_v3_bwd/fmha_bwd_dq_convert.csv", kBackwardColumns,
              {{"convert", "bf16,128,128,0,0,0,0,0,1,0,64"}});
    add_table("gfx942/fmha_v3_bwd/fmha_bwd_dqdkdv.csv", kBackwardColumns,
              {{"any", "bf16,128,128,0,1,1,1,0,1,16,192"},
               {"whole_tiles", "bf16,128,128,0,1,0,0,0,1,16,192"},
               {"window", "bf16,128,128,3,1,1,1,0,1,16,192"},
               {"a16", "bf16,128,128,1,0,0,0,0,1,16,192"}});
    add_table("gfx950/pa/pa_asm.csv", "qType,kvType,Gqa,Mtp,Msk,blkSz",
              {{"decode", "bf16,bf16,8,0,0,16"}, {"mtp", "bf16,bf16,8,1,1,16"}, {"int4", "bf16,int4,8,0,0,16"}});
  }
  ~AiterEngine() override { fs::remove_all(checkout_); }

  void edit(const fs::path& file, const std::string& old_text, const std::string& new_text) const {
    std::string text = read_file(dir_ / file);
    write_file(dir_ / file, text.replace(text.find(old_text), old_text.size(), new_text));
  }

  void add_table(const fs::path& table, const std::string& columns, const std::map<std::string, std::string>& rows,
                 const std::vector<std::string>& folders = {""}) {
    std::string text = columns + ",knl_name,co_name\n";
    for (const auto& [name, cells] : rows) {
      text.append(cells).append(",symbol_").append(name).append(",").append(name).append(".co\n");
      for (const std::string& folder : folders) {
        write_file(dir_ / table.parent_path() / folder / (name + ".co"), "\177ELF" + name);
      }
    }
    write_file(dir_ / table, text);
  }

  Routing routing(const Blueprint& blueprint, const std::string& arch = "gfx950") const {
    return open_aiter_engine(dir_, arch)->route(resolve(build_case(blueprint)));
  }

  // The stem of the main kernel's file, or the cause in brackets.
  std::string outcome(const Blueprint& blueprint, const std::string& arch = "gfx950") const {
    const Routing routed = routing(blueprint, arch);
    if (const Decline* decline = std::get_if<Decline>(&routed)) return "[" + decline->cause + "]";
    return fs::path(std::get<Route>(routed).kernels.at(0).name).stem();
  }

  Plan plan(const Blueprint& blueprint, const std::string& arch = "gfx950") const {
    const Problem problem = resolve(build_case(blueprint));
    const TensorData data = materialize(problem);
    return open_aiter_engine(dir_, arch)->plan(problem, &data, {});
  }

  std::string error_of_opening(const fs::path& dir) const {
    try {
      open_aiter_engine(dir, "gfx950");
    } catch (const InputError& error) {
      return error.what();
    }
    return "no error";
  }

  const fs::path checkout_ = fs::path(testing::TempDir()) / ("attest-aiter-" + std::to_string(getpid()));
  const fs::path dir_ = checkout_ / "hsa";
};

TEST_F(AiterEngine, ServesEverySpellingOfAMaskThatItHas) {
  const auto top = Diagonal::TopLeft;
  const auto bottom = Diagonal::BottomRight;
  EXPECT_EQ(outcome(dense()), "plain");
  EXPECT_EQ(outcome(banded(dense(), 72, 39, bottom)), "plain");
  EXPECT_EQ(outcome(banded(dense(), 71, 39, bottom)), "[mask]");
  EXPECT_EQ(outcome(banded(dense(), 72, 38, bottom)), "[mask]");
  EXPECT_EQ(outcome(banded(dense(), INT64_MAX, 0, bottom)), "causal");
  EXPECT_EQ(outcome(banded(dense(1, 72), {}, 0, bottom)), "plain");
  EXPECT_EQ(outcome(banded(dense(), {}, 0, top)), "[mask]");
  EXPECT_EQ(outcome(banded(dense(72, 72), {}, 0, top)), "causal");
  EXPECT_EQ(outcome(banded(dense(), {}, 32, top)), "causal");
  EXPECT_EQ(outcome(banded(ragged({3, 9}, {3, 9}), {}, 0, top)), "causal_group");
  EXPECT_EQ(outcome(banded(ragged({3, 9}, {3, 10}), {}, 0, top)), "[mask]");
}

TEST_F(AiterEngine, DeclinesWithACauseKey) {
  const auto featuring = [](Feature feature) { return with(dense(), [&](auto& b) { b.features.set(feature); }); };
  EXPECT_EQ(outcome(dense(), "gfx1250"), "[arch]");
  EXPECT_EQ(outcome(backward(8, 8)), "[arch]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.type = DataType::Half; })), "[data_type]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.output_type = DataType::Float; })), "[data_type]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.v_dim = 64; })), "[head_size]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.v_heads = 1; })), "[gqa]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.attributes.softcap = 30; })), "[softcap]");
  EXPECT_EQ(outcome(with(dense(), [](auto& b) { b.arrangements[Port::K].order = AxisOrder::BHDS; })), "[layout]");
  EXPECT_EQ(outcome(featuring(Feature::Bias)), "[attn_mask]");
  EXPECT_EQ(outcome(featuring(Feature::Sink)), "[sinks]");
  EXPECT_EQ(outcome(featuring(Feature::Padded)), "[padding]");
  EXPECT_EQ(outcome(featuring(Feature::MaxSumExp)), "[stats]");
  EXPECT_EQ(outcome(with(featuring(Feature::RaggedQ), [](auto& b) { b.q_packing.with_lengths = false; })), "[ragged]");
}

TEST_F(AiterEngine, ServesAStrideThatTheLaunchersIntCannotHold) {
  EXPECT_EQ(outcome(with(dense(), [&](auto& b) { b.arrangements[Port::V].padding[0] = int64_t{1} << 31; })), "plain");
}

TEST_F(AiterEngine, Fp8NeedsTheArchitecturesEncodingDescalesAndAPowerOfTwoGroup) {
  Blueprint fp8 = dense();
  fp8.type = DataType::Fp8E4M3;
  fp8.output_type = DataType::BFloat16;
  EXPECT_EQ(outcome(fp8), "[fp8]");
  fp8.features.set(Feature::Descale);
  EXPECT_EQ(outcome(fp8), "fp8");
  EXPECT_EQ(outcome(with(fp8, [](auto& b) { b.q_heads = 6; })), "[gqa]");
  EXPECT_EQ(outcome(with(fp8, [](auto& b) { b.type = DataType::Fp8E4M3Fnuz; })), "[data_type]");
}

TEST_F(AiterEngine, OptionsChooseTheVariantAndItsNumerics) {
  const auto choosing = [](Options options) { return with(dense(), [&](auto& b) { b.options = options; }); };
  const auto usual = std::get<Route>(routing(dense(), "gfx942"));
  EXPECT_EQ(usual.kernels.at(0).name, "gfx942/fmha_v3_fwd/MI300/rtna.co");
  EXPECT_EQ(usual.numerics.rounding, Rounding::NearestAway);
  const auto chosen = std::get<Route>(routing(choosing({{"rounding", "rtz"}, {"chip", "mi308"}}), "gfx942"));
  EXPECT_EQ(chosen.kernels.at(0).name, "gfx942/fmha_v3_fwd/MI308/rtz.co");
  EXPECT_EQ(chosen.numerics.rounding, Rounding::TowardZero);
  EXPECT_NE(chosen.kernels.at(0).hash, usual.kernels.at(0).hash);
  EXPECT_EQ(outcome(choosing({{"rounding", "rtne"}}), "gfx942"), "[rounding]");
  EXPECT_THROW(routing(choosing({{"rounding", "up"}})), InputError);
}

TEST_F(AiterEngine, StatesGapsWithBothOffsetTables) {
  const Plan planned = plan(with(ragged({3, 9}, {5, 0}), [](auto& b) { b.q_packing = {.first_row = 300, .gap = 2}; }));
  EXPECT_EQ(table_named(planned, "cu_seqlen_q"), (std::vector<uint64_t>{0, 3, 12}));
  EXPECT_EQ(table_named(planned, "seqstart_q"), (std::vector<uint64_t>{300, 305, 314}));
  EXPECT_EQ(table_named(planned, "seqstart_k"), (std::vector<uint64_t>{0, 5, 5}));
  // The launcher sizes the grid by the whole token axis.
  EXPECT_EQ(planned.launches.at(0).grid, (Dim3{2, 2, 2}));
  EXPECT_EQ(argument(planned.launches.at(0), 0x60), 314U);
}

TEST_F(AiterEngine, ListsOnlyTheOuterWorkgroupsBehindAFarOffset) {
  const Plan planned = plan(with(ragged({3, 9}, {5, 5}), [](auto& b) { b.q_packing.first_row = 1 << 20; }));
  const Launch& launch = planned.launches.at(0);
  EXPECT_EQ(launch.grid, (Dim3{2, 2, 4097}));
  std::set<uint32_t> slots;
  for (const Dim3& workgroup : launch.workgroups) slots.insert(workgroup[2]);
  EXPECT_EQ(slots, (std::set<uint32_t>{0, 1, 4095, 4096}));
  EXPECT_EQ(launch.workgroups.size(), 16U);
}

TEST_F(AiterEngine, KeepsTheLaunchersWrapOfTheTileStride) {
  const Plan planned = plan(with(dense(2, 2), [](auto& b) { b.arrangements[Port::Q].padding[2] = 1 << 23; }));
  const Launch& launch = planned.launches.at(0);
  EXPECT_EQ(launch.arguments.size(), 0x290U);
  EXPECT_EQ(argument(launch, 0x70), (1U << 24) + 256);
  EXPECT_EQ(argument(launch, 0x80), 256U * 256);
}

TEST_F(AiterEngine, BackwardPrefersTheKernelForWholeTiles) {
  EXPECT_EQ(outcome(backward(384, 384), "gfx942"), "whole_tiles");
  EXPECT_EQ(outcome(backward(192, 384), "gfx942"), "any");
  EXPECT_EQ(outcome(with(backward(384, 384), [](auto& b) { b.qk_dim = b.v_dim = 72; }), "gfx942"), "any");
  EXPECT_EQ(outcome(with(backward(8, 8), [](auto& b) { b.qk_dim = b.v_dim = 76; }), "gfx942"), "[head_size]");
  EXPECT_EQ(std::get<Route>(routing(backward(8, 8), "gfx942")).kernels.size(), 3U);
}

TEST_F(AiterEngine, NarrowAtomicsNeedWholeTilesAndSharedStrides) {
  Blueprint narrow = banded(backward(64, 64), {}, 0, Diagonal::BottomRight);
  narrow.options["atomics"] = "a16";
  const auto route = std::get<Route>(routing(narrow, "gfx942"));
  EXPECT_EQ(route.kernels.size(), 2U);
  EXPECT_EQ(route.numerics.partial_dq, DataType::BFloat16);
  EXPECT_EQ(outcome(with(narrow, [](auto& b) { b.max_queries = b.max_keys = 65; }), "gfx942"), "[shape]");
  EXPECT_EQ(outcome(with(narrow, [](auto& b) { b.arrangements[Port::DQ].padding[2] = 8; }), "gfx942"), "[layout]");
  narrow.k_heads = narrow.v_heads = 1;
  EXPECT_EQ(outcome(narrow, "gfx942"), "[layout]");
  narrow.arrangements = {{Port::K, {AxisOrder::BSHD}}, {Port::V, {AxisOrder::BSHD}}};
  EXPECT_EQ(outcome(narrow, "gfx942"), "a16");
}

TEST_F(AiterEngine, StatesAWindowInTheLaunchersCoordinates) {
  // window_size_left = 4 and window_size_right = 2 give mask_x = 1 + 2 + 32 and mask_y = 1 + 4 - 32.
  const Plan planned = plan(banded(backward(40, 72), 5, 2, Diagonal::BottomRight), "gfx942");
  EXPECT_EQ(planned.launches.at(1).code->name, "gfx942/fmha_v3_bwd/window.co");
  EXPECT_EQ(argument(planned.launches.at(1), 0x2a0), 35U);
  EXPECT_EQ(argument(planned.launches.at(1), 0x2b0), static_cast<uint32_t>(-27));
}

TEST_F(AiterEngine, PagedRoutesByGroupQueriesAndPageSize) {
  EXPECT_EQ(outcome(paged()), "decode");
  EXPECT_EQ(outcome(banded(paged(3), {}, 0, Diagonal::BottomRight)), "mtp");
  EXPECT_EQ(outcome(paged(3)), "[mask]");
  EXPECT_EQ(outcome(with(paged(), [](auto& b) { b.q_heads = 18; })), "[gqa]");
  EXPECT_EQ(outcome(with(paged(), [](auto& b) { b.attributes.scale = 0.09F; })), "[scale]");
  EXPECT_EQ(outcome(with(paged(), [](auto& b) { b.k_paging = b.v_paging = Paging{32}; })), "[block_size]");
  EXPECT_EQ(outcome(with(paged(), [](auto& b) { b.v_paging.reset(); })), "[one_sided_paging]");
  EXPECT_EQ(outcome(with(paged(), [](auto& b) { b.queries = {1, 0}; })), "[seq_len_q]");
}

TEST_F(AiterEngine, PackedCachesKeepPageNumbersAndPoison) {
  const Blueprint blueprint = with(paged(), [](auto& b) { b.k_paging = b.v_paging = Paging{.first_page = 5}; });
  const Problem problem = resolve(build_case(blueprint));
  const TensorData data = materialize(problem);
  const Plan planned = plan(blueprint);
  const DataType type = DataType::BFloat16;
  const auto packed = [&](int cache, int64_t at) {
    return decode(type, read_bits(planned.scratch[cache].bytes, type, at));
  };
  // Key 35 of batch 1 is row 3 of its third page, and the rows from 8 on are unused.
  const int64_t head = (problem.layout(Port::K).pages[1][2] * 2 + 1) * 16 * 128;
  EXPECT_EQ(packed(0, head + (2 * 16 + 3) * 8 + 1), read_element(problem, data, Port::K, {1, 1, 35, 17}));
  EXPECT_EQ(packed(1, head + 17 * 8 + 3), read_element(problem, data, Port::V, {1, 1, 35, 17}));
  EXPECT_TRUE(std::isnan(packed(1, head + 128 * 8)));
  EXPECT_TRUE(std::isnan(packed(0, 0)));
}

TEST_F(AiterEngine, GivesEachCodeObjectAProfileOrAReason) {
  write_file(dir_ / "gfx950/pa/stray.co", "");
  write_file(dir_ / "gfx950/mla/latent.co", "");
  std::vector<std::string> names;
  for (const auto& [name, reason] : open_aiter_engine(dir_, "gfx950")->left_out()) names.push_back(name);
  EXPECT_EQ(names, (std::vector<std::string>{"gfx950/mla/latent.co", "gfx950/pa/int4.co", "gfx950/pa/stray.co"}));
  const auto engine = open_aiter_engine(dir_, "gfx942");
  EXPECT_EQ(engine->profiles().size(), 10U);
  ASSERT_EQ(engine->left_out().size(), 1U);
  EXPECT_EQ(engine->left_out()[0].first, "gfx942/fmha_v3_bwd/odo64.co");
}

TEST_F(AiterEngine, NoOtherMaskStandsInForADeletedRow) {
  const std::map<std::string, std::string> rows{{"top", "bf16,128,128,1,1,1,1,0,1,16,192"},
                                                {"bottom", "bf16,128,128,2,1,1,1,0,1,16,192"}};
  for (const auto& [kept, cells] : rows) {
    add_table("gfx942/fmha_v3_bwd/fmha_bwd_dqdkdv.csv", kBackwardColumns, {{kept, cells}});
    EXPECT_EQ(outcome(banded(backward(8, 8), {}, 0, Diagonal::TopLeft), "gfx942"), kept == "top" ? kept : "[mask]");
    EXPECT_EQ(outcome(banded(backward(8, 8), {}, 0, Diagonal::BottomRight), "gfx942"), kept == "top" ? "[mask]" : kept);
  }
  edit("gfx950/fmha_v3_fwd/fmha_fwd.csv", "\nbf16,128,128,0,0", "\n#");
  EXPECT_EQ(outcome(banded(dense(2, 2), {}, 1, Diagonal::TopLeft)), "[mask]");
}

TEST_F(AiterEngine, ARowThatRepeatsASymbolIsLost) {
  edit("gfx950/fmha_v3_fwd/fmha_fwd.csv", "symbol_plain", "symbol_causal");
  EXPECT_EQ(outcome(dense()), "[mask]");
}

TEST_F(AiterEngine, PagedPrefersTheKernelForTheVeryCountOfQueries) {
  const auto causal = [](int64_t queries) { return banded(paged(queries), {}, 0, Diagonal::BottomRight); };
  add_table("gfx950/pa/pa_asm.csv", "qType,kvType,Gqa,Mtp,Msk,blkSz,qTile",
            {{"any", "bf16,bf16,8,1,1,16,0"}, {"three", "bf16,bf16,8,13,1,16,0"}, {"tiled", "bf16,bf16,8,0,0,16,16"}});
  EXPECT_EQ(outcome(causal(3)), "three");
  EXPECT_EQ(outcome(causal(2)), "any");
  EXPECT_EQ(outcome(paged()), "[gqa]");
}

TEST_F(AiterEngine, ADamagedCodeObjectRoutesWithAHashOfItsOwn) {
  const auto hash = [&] { return std::get<Route>(routing(dense())).kernels.at(0).hash; };
  std::set<std::string> hashes{"", hash()};
  for (const char* content : {"text", ""}) {
    write_file(dir_ / "gfx950/fmha_v3_fwd/plain.co", content);
    EXPECT_TRUE(hashes.insert(hash()).second);
  }
  fs::remove(dir_ / "gfx950/fmha_v3_fwd/plain.co");
  EXPECT_TRUE(hashes.insert(hash()).second);
}

TEST_F(AiterEngine, ListsTheAttentionFilesThatNoRouteShows) {
  fs::remove_all(dir_ / "gfx942/fmha_v3_bwd");
  add_table("gfx950/mla/mla_asm.csv", "Gqa", {{"latent", "16"}});
  add_table("gfx950/fmoe/fmoe.csv", "tile", {{"sparse", "16"}});
  for (const char* file :
       {"codegen.py", "readme.md", "gfx950/pa_old.co", "gfx950/gemm.co", "../csrc/cpp_itfs/mha_fwd.cu",
        "../csrc/gemm.cu", "../csrc/mla/README.md", "../aiter/ops/triton/attention/lean.py",
        "../aiter/jit/build/mha/blob.cpp", "../aiter/jit/mha.so", "../elsewhere/v4.co"}) {
    write_file(dir_ / file, "1");
  }
  fs::create_directory_symlink(checkout_ / "elsewhere", dir_ / "gfx950/fmha_v4_fwd");
  fs::create_directory_symlink(checkout_ / "elsewhere", checkout_ / "elsewhere/loop");
  fs::create_symlink(checkout_ / "elsewhere/v4.co", dir_ / "gfx950/pa/stray.co");
  std::vector<std::string> names;
  for (const auto& [name, hash] : open_aiter_engine(dir_ / "", "gfx950")->unreached_files()) names.push_back(name);
  EXPECT_EQ(names, (std::vector<std::string>{"../aiter/ops/triton/attention/lean.py", "../csrc/cpp_itfs/mha_fwd.cu",
                                             "codegen.py", "gfx942/fmha_v3_fwd/MI300/rtna.co",
                                             "gfx942/fmha_v3_fwd/MI300/rtz.co", "gfx942/fmha_v3_fwd/MI308/rtna.co",
                                             "gfx942/fmha_v3_fwd/MI308/rtz.co", "gfx942/fmha_v3_fwd/fmha_fwd.csv",
                                             "gfx950/fmha_v4_fwd/v4.co", "gfx950/mla/latent.co", "gfx950/pa/int4.co",
                                             "gfx950/pa/stray.co", "gfx950/pa_old.co"}));
}

TEST_F(AiterEngine, AnUnreachedFileChangesWithItsBytesAndItsRowsAlone) {
  add_table("gfx950/sage/sage.csv", "Gqa", {{"latent", "16"}});
  write_file(checkout_ / "csrc/mha_fwd.cu", "host");
  const auto changed_by = [&](const fs::path& file, const std::string& old_text, const std::string& new_text) {
    auto before = open_aiter_engine(dir_, "gfx950")->unreached_files();
    edit(file, old_text, new_text);
    std::string names;
    for (const auto& [name, hash] : open_aiter_engine(dir_, "gfx950")->unreached_files()) {
      if (before[name] != hash) names += name;
    }
    return names;
  };
  EXPECT_EQ(changed_by("gfx950/sage/latent.co", "latent", "other"), "gfx950/sage/latent.co");
  EXPECT_EQ(changed_by("gfx950/sage/sage.csv", "16", "32"), "gfx950/sage/latent.co");
  EXPECT_EQ(changed_by("gfx950/pa/pa_asm.csv", "int4,8", "int4,16"), "gfx950/pa/int4.co");
  EXPECT_EQ(changed_by("../csrc/mha_fwd.cu", "host", "other"), "../csrc/mha_fwd.cu");
  EXPECT_EQ(changed_by("gfx950/sage/sage.csv", "\n", " # a comment\r\n"), "");
  EXPECT_EQ(changed_by("gfx942/fmha_v3_fwd/fmha_fwd.csv", "\n", "\n# a comment\n"), "");
  EXPECT_EQ(changed_by("gfx950/fmha_v3_fwd/plain.co", "plain", "other"), "");
  EXPECT_EQ(changed_by("gfx950/sage/sage.csv", "co_name", "file"), "gfx950/sage/latent.cogfx950/sage/sage.csv");
}

TEST_F(AiterEngine, NamesWhatIsWrongWithATree) {
  EXPECT_NE(error_of_opening(dir_ / "nowhere").find("nowhere: no such folder"), std::string::npos);
  EXPECT_NE(error_of_opening(dir_ / "gfx950").find("holds neither gfx942/ nor gfx950/"), std::string::npos);
  edit("gfx950/fmha_v3_fwd/fmha_fwd.csv", "bf16,128,128,2,1,", "bf16,128,128,2,2,");
  EXPECT_NE(error_of_opening(dir_).find("fmha_fwd.csv:3: mode: 2 is not between 0 and 1"), std::string::npos);
  fs::remove_all(dir_ / "gfx950/fmha_v3_fwd");
  fs::remove(dir_ / "gfx950/pa/pa_asm.csv");
  EXPECT_NE(error_of_opening(dir_).find("pa_asm.csv"), std::string::npos);
}

}  // namespace
}  // namespace attest
