// HDF5 bundles: writing, reading, damage, verification and differences.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>

#include <cmath>

#include "attest/bundles/golden/describe.hpp"
#include "attest/bundles/golden/lock_file.hpp"
#include "attest/bundles/golden/verify.hpp"
#include "attest/bundles/hdf5/dataset.hpp"
#include "attest/bundles/hipdnn/export.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/random.hpp"
#include "bundles/support.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;
using enum Feature;
using Result = Verification::Result;

Bundle bundle_of(const Blueprint& plan) { return make_bundle({.label = "test", .spec = build_case(plan)}, 1); }

std::string joined(const std::vector<std::string>& lines) { return fmt::format("{}", fmt::join(lines, "\n")); }

bool same_content(const Bundle& a, const Bundle& b) {
  const auto same_output = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.values == other.second.values &&
           one.second.terms == other.second.terms;
  };
  return a.problem.spec == b.problem.spec && a.data == b.data &&
         std::equal(a.expected.outputs.begin(), a.expected.outputs.end(), b.expected.outputs.begin(),
                    b.expected.outputs.end(), same_output);
}

TEST(ChunkGrid, ChunksTileTheDatasetInOrder) {
  for (const std::vector<int64_t>& dims : std::vector<std::vector<int64_t>>{
           {0}, {1}, {100'000}, {2, 3, 5, 7}, {3, 2, 700, 128}, {300, 8, 1, 128}, {2, 1, 3, 40'000}}) {
    const hdf5::Shape shape{"f8", dims};
    const hdf5::ChunkGrid grid(shape);
    uint64_t end = 0;
    for (uint64_t index = 0; index < grid.count(); ++index) {
      const hdf5::ChunkGrid::Chunk chunk = grid.chunk(index);
      uint64_t first_element = 0;
      for (size_t axis = 0; axis < dims.size(); ++axis) first_element = first_element * dims[axis] + chunk.start[axis];
      EXPECT_EQ(chunk.offset, end);
      EXPECT_EQ(first_element * 8, end);
      EXPECT_LE(chunk.bytes, hdf5::ChunkGrid::kMaxChunkBytes);
      end += chunk.bytes;
      EXPECT_EQ(grid.index_at(chunk.offset), index);
      EXPECT_EQ(grid.index_at(end - 1), index);
    }
    EXPECT_EQ(end, shape.bytes());
  }
}

class BundleFile : public FolderTest {
 protected:
  Verification verify(const Bundle& bundle) const {
    write_bundle(file_, bundle);
    return verify_bundle(inspect_bundle(file_), 1);
  }

  // What a generator with the attributes `made_with` would have stored for `plan`.
  static Bundle misread(const Blueprint& plan, const Attributes& made_with) {
    Blueprint other = plan;
    other.attributes = made_with;
    Bundle bundle = bundle_of(other);
    bundle.problem = resolve(build_case(plan));
    return bundle;
  }

  Verification verify_exported(const Bundle& bundle) const {
    hipdnn::export_bundle(bundle, path("G"));
    const LoadedCase loaded = load_one(path("G.json"));
    return verify_outputs(make_bundle(loaded, 1), loaded.outputs, 1);
  }

  const std::string file_ = path("b.h5");
};

TEST_F(BundleFile, ComesBackAsItWasWritten) {
  Blueprint chunked = small_blueprint({RaggedQ, Paged, Stats});
  chunked.max_queries = 700;
  chunked.queries = {700, 0, 300};
  chunked.v_dim = 100;
  Blueprint empty = small_blueprint({RaggedQ});
  empty.queries = {0, 0, 0};
  for (const Blueprint& plan : {chunked, empty, small_blueprint({Backward, Padded})}) {
    const Bundle bundle = bundle_of(plan);
    const std::string hash = write_bundle(file_, bundle);
    const StoredBundle stored = read_bundle(file_);
    EXPECT_TRUE(same_content(stored.bundle, bundle));
    EXPECT_EQ(stored.content_hash, hash);
    EXPECT_EQ(stored.bundle.provenance.source, "test");
  }
}

TEST_F(BundleFile, SparseSpansStaySmall) {
  Blueprint plan = small_blueprint({RaggedQ});
  plan.max_queries = 1 << 24;
  plan.arrangements[Port::K].padding[0] = int64_t{1} << 31;
  const Bundle bundle = bundle_of(plan);
  write_bundle(file_, bundle);
  EXPECT_GT(bundle.problem.layout(Port::K).bytes(), uint64_t{1} << 33);
  EXPECT_LT(fs::file_size(file_), 200'000U);
  EXPECT_TRUE(same_content(read_bundle(file_).bundle, bundle));
}

TEST_F(BundleFile, TheContentHashCoversGraphInputsAndValuesAlone) {
  const Bundle bundle = bundle_of(small_blueprint());
  const std::string hash = write_bundle(file_, bundle);
  const auto hash_after = [&](const std::function<void(Bundle&)>& change) {
    Bundle changed = bundle;
    change(changed);
    return write_bundle(file_, changed);
  };
  EXPECT_EQ(hash, hash_after([](Bundle& b) {
              b.provenance.source = "elsewhere";
              b.expected.outputs.at(Port::O).terms.magnitude[0] = 9;
            }));
  EXPECT_NE(hash, hash_after([](Bundle& b) { b.problem.spec.graph.attributes.right_bound = 99; }));
  EXPECT_NE(hash, hash_after([](Bundle& b) {
              write_bits(b.data.at(b.problem.layout(Port::V).uid), DataType::BFloat16, 3, 0);
            }));
  EXPECT_NE(hash, hash_after([](Bundle& b) { b.expected.outputs.at(Port::O).values[5] *= 1 + 0x1p-52; }));
}

TEST_F(BundleFile, FlippedBytesAndTruncationNeverGiveWrongContent) {
  const Bundle bundle = bundle_of(small_blueprint({Stats}));
  write_bundle(file_, bundle);
  const std::string whole = read_file(file_);
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 150; ++trial) {
    std::string bytes = whole;
    const int64_t at = random.between(0, std::ssize(bytes) - 1);
    const bool truncates = trial % 10 == 0;
    bytes[at] = static_cast<char>(bytes[at] ^ random.between(1, 255));
    if (truncates) bytes.resize(at);
    write("b.h5", bytes);
    const std::string error = error_of([&] { EXPECT_TRUE(same_content(read_bundle(file_).bundle, bundle)) << at; });
    EXPECT_TRUE(error.starts_with(file_ + ": ") || (error.empty() && !truncates)) << at << ": " << error;
    refused += error.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 75);
}

TEST_F(BundleFile, AFullDiskLeavesTheEarlierFileWhole) {
  const std::string hash = write_bundle(file_, bundle_of(small_blueprint()));
  const Bundle larger = bundle_of(small_blueprint({Backward}));
  for (const rlim_t room : {0, 3'000, 20'000}) {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{room, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string error = error_of([&] { write_bundle(file_, larger); });
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(error, file_ + ": cannot write: File too large");
    EXPECT_EQ(read_bundle(file_).content_hash, hash);
    EXPECT_EQ(std::distance(fs::directory_iterator(path("")), {}), 1);
  }
}

TEST_F(BundleFile, IsUpToDateOnlyForTheSameCaseAndWhileWhole) {
  LoadedCase loaded{.spec = build_case(small_blueprint())};
  EXPECT_FALSE(hash_if_up_to_date(file_, loaded));
  const std::string hash = write_bundle(file_, make_bundle(loaded, 1));
  EXPECT_EQ(hash_if_up_to_date(file_, loaded), hash);

  LoadedCase reseeded = loaded;
  ++reseeded.spec.seed;
  EXPECT_FALSE(hash_if_up_to_date(file_, reseeded));
  LoadedCase with_files = loaded;
  with_files.inputs = materialize(resolve(reseeded.spec));
  EXPECT_FALSE(hash_if_up_to_date(file_, with_files));
  fs::resize_file(file_, fs::file_size(file_) - 1);
  EXPECT_FALSE(hash_if_up_to_date(file_, loaded));
}

TEST_F(BundleFile, VerifyNamesAChangedValueButAllowsNoise) {
  Bundle bundle = bundle_of(small_blueprint());
  const Verification clean = verify(bundle);
  EXPECT_EQ(clean.result, Result::Pass);
  EXPECT_EQ(joined(clean.messages), "");
  EXPECT_EQ(clean.exact_rows, 30);

  double& value = bundle.expected.outputs.at(Port::O).row(7)[3];
  value *= 1 + 1e-14;
  const Verification noisy = verify(bundle);
  EXPECT_EQ(noisy.result, Result::Pass);
  EXPECT_TRUE(contains(joined(noisy.messages), "rounding of fp64"));

  for (const double wrong : {value + 1e-6, std::nan("")}) {
    value = wrong;
    const Verification changed = verify(bundle);
    EXPECT_EQ(changed.result, Result::Changed);
    EXPECT_TRUE(contains(joined(changed.messages), "o[0,1,2,3] is"));
    EXPECT_TRUE(contains(joined(changed.messages), "the file is whole"));
  }
}

TEST_F(BundleFile, VerifyChecksInputsAgainstRecipesAndTermsAgainstTheOracle) {
  Bundle bundle = bundle_of(small_blueprint());
  ++bundle.problem.spec.seed;
  EXPECT_TRUE(contains(joined(verify(bundle).messages), "by its recipe"));
  bundle.provenance.from_recipes = false;
  EXPECT_EQ(verify(bundle).result, Result::Pass);

  const ErrorTerms terms = bundle.expected.outputs.at(Port::O).terms;
  bundle.expected.outputs.at(Port::O).terms.magnitude[0] *= 100;
  EXPECT_EQ(verify(bundle).result, Result::Changed);
  ++bundle.terms_version;
  EXPECT_EQ(verify(bundle).result, Result::Pass);
  EXPECT_EQ(load_one(file_).expected->outputs.at(Port::O).terms, terms);
}

TEST_F(BundleFile, VerifySamplesALargeBundleButComparesEveryValue) {
  for (const auto& [features, keys] : {std::pair{Features{Stats}, 128}, {{Backward}, 128}, {{Backward}, 2048}}) {
    Blueprint plan = small_blueprint(features);
    plan.max_queries = 64;
    plan.max_keys = keys;
    Bundle bundle = bundle_of(plan);
    const Verification clean = verify(bundle);
    EXPECT_EQ(joined(clean.messages), "");
    EXPECT_GT(clean.exact_rows, 0);
    EXPECT_LE(clean.exact_rows, keys == 128 ? 64 : 8);

    ExpectedTensor& output = bundle.expected.outputs.begin()->second;
    for (float& term : output.terms.magnitude) term *= 2;
    EXPECT_TRUE(contains(joined(verify(bundle).messages), "the error term magnitude"));
    output.values[1000] += 1e-5;
    EXPECT_TRUE(contains(joined(verify(bundle).messages), "by today's oracle"));
  }
}

TEST_F(BundleFile, VerifySaysWhichReadingMadeTheOutputs) {
  const float scale = 1 / std::sqrt(8.0F);
  for (const Features features : {Features{Stats}, Features{Backward}}) {
    Blueprint plan = small_blueprint(features);
    plan.attributes = {.diagonal_alignment = Diagonal::BottomRight, .left_bound = 20, .right_bound = 0};
    EXPECT_EQ(verify_exported(bundle_of(plan)).result, Result::Pass);
    for (const auto& [wider, scaled] : {std::pair{true, false}, {false, true}, {true, true}}) {
      Attributes theirs = plan.attributes;
      if (wider) theirs.left_bound = 21;
      if (scaled) theirs.scale = scale;
      const Bundle bundle = misread(plan, theirs);
      for (const Verification& report : {verify(bundle), verify_exported(bundle)}) {
        const std::string text = joined(report.messages);
        EXPECT_EQ(report.result, Result::Changed);
        EXPECT_EQ(contains(text, "a window one key too wide"), wider) << text;
        EXPECT_EQ(contains(text, "1/sqrt(D) as the default scale"), scaled) << text;
      }
    }
  }
}

TEST_F(BundleFile, VerifyBlamesNoReadingForAnotherFault) {
  Blueprint plan = small_blueprint();
  plan.attributes = {.left_bound = 2};
  const Bundle bundle = misread(plan, {.left_bound = 4});
  for (const Verification& report : {verify(bundle), verify_exported(bundle)}) {
    EXPECT_EQ(report.result, Result::Changed);
    EXPECT_FALSE(contains(joined(report.messages), "were made with"));
  }
}

TEST(BundleChanges, NameCausesBeforeEffects) {
  Blueprint plan = small_blueprint({Padded});
  const Bundle before = bundle_of(plan);
  EXPECT_EQ(joined(describe_changes(before, bundle_of(plan))), "");

  plan.attributes.right_bound = 0;
  EXPECT_TRUE(joined(describe_changes(before, bundle_of(plan))).starts_with("right_bound: unset -> 0\no["));

  plan = small_blueprint({Padded});
  plan.keys[0] = 18;
  const std::string text = joined(describe_changes(before, bundle_of(plan)));
  EXPECT_TRUE(contains(text, "seq_len_kv.values: [17,40,3] -> [18,40,3]"));
  EXPECT_TRUE(contains(text, "k[0,0,17,0] is"));

  Bundle drifted = before;
  drifted.expected.outputs.at(Port::O).values[0] += 1;
  EXPECT_TRUE(contains(joined(describe_changes(before, drifted)), "the oracle's meaning has changed"));
  EXPECT_TRUE(contains(joined(describe_changes(before, bundle_of(small_blueprint({Backward})))), "node: "));
}

// Files written by the first release. They are never regenerated.
TEST(FrozenBundles, StillVerify) {
  const std::vector<CaseEntry> entries = entries_of("tests/bundles/frozen");
  ASSERT_EQ(entries.size(), 4U);
  const Lock lock = read_lock("tests/bundles/frozen/v1.lock");
  for (const CaseEntry& entry : entries) {
    if (!entry.is_hdf5) continue;
    const StoredBundle stored = read_bundle(entry.label);
    const Verification report = verify_bundle(stored, 1);
    EXPECT_EQ(report.result, Result::Pass) << joined(report.messages);
    EXPECT_EQ(stored.content_hash, lock.at(entry.name.string()));
    EXPECT_EQ(stored.bundle.problem.spec, load_one("tests/bundles/frozen/v1.json#" + entry.name.string()).spec);
  }
}

// One graph with subnormal fp16 inputs, whose error terms differ between their versions.
TEST(FrozenBundles, OfEachVersionOfTheErrorTermsVerifyAndJudgeAlike) {
  for (int version = 1; version <= kTermsVersion; ++version) {
    const std::string path = "tests/samples/terms/v" + std::to_string(version) + ".h5";
    const StoredBundle stored = read_bundle(path);
    EXPECT_EQ(stored.bundle.terms_version, version);
    const Verification report = verify_bundle(stored, 1);
    EXPECT_EQ(report.result, Result::Pass) << joined(report.messages) << "\nFor new error terms, raise kTermsVersion.";
    EXPECT_EQ(load_one(path).expected->outputs.at(Port::DQ).terms,
              fast_oracle(stored.bundle.problem, stored.bundle.data).outputs.at(Port::DQ).terms);
  }
}

}  // namespace
}  // namespace attest
