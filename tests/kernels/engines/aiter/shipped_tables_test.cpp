// The look-up in the tables that AITER ships. It needs AITER_ASM_DIR.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <set>
#include <sstream>

#include "attest/kernels/engines/aiter/aiter_engine.hpp"
#include "attest/kernels/engines/aiter/table.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

// What the kernel declares that it takes, with equal lengths of whole tiles and with odd ones, and at a smaller head.
void add_requests(const KernelProfile& profile, std::vector<Problem>& requests) {
  for (const auto& [queries, keys] : {std::pair<int64_t, int64_t>{768, 768}, {40, 72}}) {
    for (const auto& [qk_dim, v_dim] : std::set{profile.head_sizes.front(), profile.head_sizes.back()}) {
      Blueprint blueprint{.batches = 2, .q_heads = 1, .k_heads = 1, .v_heads = 1};
      blueprint.type = profile.types.front();
      if (!profile.output_types.empty()) blueprint.output_type = profile.output_types.front();
      blueprint.max_queries = profile.query_limit > 0 ? profile.query_limit : queries;
      blueprint.max_keys = keys;
      blueprint.qk_dim = qk_dim;
      blueprint.v_dim = v_dim;
      blueprint.options = profile.options;
      blueprint.features = profile.required;
      if (profile.required.has(Feature::Causal)) blueprint.attributes.right_bound = 0;
      if (profile.required.has(Feature::Window)) blueprint.attributes.left_bound = 5;
      if (profile.required.has(Feature::BottomRight)) blueprint.attributes.diagonal_alignment = Diagonal::BottomRight;
      if (profile.required.has(Feature::Paged)) {
        blueprint.q_heads = profile.group_sizes.back();
        blueprint.attributes.scale = 1 / std::sqrt(128.0F);
        blueprint.arrangements = {{Port::Q, {AxisOrder::BSHD}}, {Port::O, {AxisOrder::BSHD}}};
      }
      requests.push_back(resolve(build_case(blueprint)));
    }
  }
}

// mha_bwd.cu takes a kernel that differs only in serving any length or any head size.
bool is_more_general(const aiter::TableRow& row, const aiter::TableRow& special) {
  for (const char* column : {"dtype", "hdim_q", "hdim_v", "mask", "atomic32", "mode", "bf16_cvt"}) {
    if (row.text(column) != special.text(column)) return false;
  }
  return row.number("pssk") >= special.number("pssk") && row.number("pddv") >= special.number("pddv");
}

class ShippedTables : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const char* shipped = std::getenv("AITER_ASM_DIR");
    if (shipped == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
    fs::create_directories(dir_ / GetParam());
    for (const char* family : {"fmha_v3_fwd", "fmha_v3_bwd", "pa"}) {
      fs::copy(fs::absolute(shipped) / GetParam() / family, dir_ / GetParam() / family, fs::copy_options::recursive);
    }
    const auto engine = open_aiter_engine(dir_, GetParam());
    // The launcher of quantised caches falls back by rules of its own.
    std::vector<KernelProfile> profiles = engine->profiles();
    std::erase_if(profiles, [](const KernelProfile& profile) { return !profile.encodings.empty(); });
    for (const KernelProfile& profile : profiles) add_requests(profile, requests_);
    for (const Problem& request : requests_) {
      const Routing routing = engine->route(request);
      if (!std::holds_alternative<Route>(routing)) continue;
      for (const RoutedKernel& kernel : std::get<Route>(routing).kernels)
        users_[file_of(kernel.name)].push_back(&request);
    }
    for (const KernelProfile& profile : profiles) EXPECT_TRUE(users_.contains(file_of(profile.name)));
  }
  void TearDown() override { fs::remove_all(dir_); }

  static std::string file_of(const std::string& name) { return fs::path(name).filename(); }

  // Returns whether some request fell back on another kernel.
  bool check_without(const aiter::TableRow& deleted, const std::vector<aiter::TableRow>& rows) {
    const auto engine = open_aiter_engine(dir_, GetParam());
    bool fell_back = false;
    for (const Problem* request : users_[deleted.text("co_name")]) {
      const Routing routing = engine->route(*request);
      if (std::holds_alternative<Decline>(routing)) continue;
      fell_back = true;
      const std::string taken = file_of(std::get<Route>(routing).kernels.front().name);
      const auto is_allowed = [&](const aiter::TableRow& row) {
        return &row != &deleted && row.text("co_name") == taken && row.has("pssk") && is_more_general(row, deleted);
      };
      EXPECT_TRUE(std::ranges::any_of(rows, is_allowed)) << taken << " stands in for " << deleted.text("co_name");
    }
    return fell_back;
  }

  const fs::path dir_ = fs::path(testing::TempDir()) / ("attest-tables-" + std::to_string(getpid()));
  std::vector<Problem> requests_;
  std::map<std::string, std::vector<const Problem*>> users_;
};

TEST_P(ShippedTables, ADeletedRowIsDeclinedUnlessTheLauncherFallsBack) {
  std::vector<fs::path> tables;
  for (const auto& entry : fs::recursive_directory_iterator(dir_)) {
    if (entry.path().extension() == ".csv") tables.push_back(entry.path());
  }
  int fallbacks = 0;
  for (const fs::path& table : tables) {
    const std::string intact = read_file(table);
    const std::vector<aiter::TableRow> rows = aiter::read_table(table);
    for (const aiter::TableRow& row : rows) {
      std::string text = intact;
      text.insert(text.rfind('\n', text.find("," + row.text("co_name"))) + 1, "# ");
      write_file(table, text);
      fallbacks += check_without(row, rows) ? 1 : 0;
    }
    write_file(table, intact);
  }
  RecordProperty("rows_that_fall_back", fallbacks);
  EXPECT_EQ(fallbacks > 0, GetParam() == "gfx942");
}

INSTANTIATE_TEST_SUITE_P(Aiter, ShippedTables, testing::Values("gfx942", "gfx950"));

}  // namespace
}  // namespace attest
