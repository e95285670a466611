#include "attest/fuzz/runner/saved_outputs.hpp"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "attest/fuzz/runner/judged_run.hpp"
#include "attest/fuzz/runner/npy.hpp"
#include "attest/oracles/tolerance.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndexFile = "index.json";
constexpr std::array kSuffixes{"", ".rows", ".expected", ".bound", ".ratio"};
constexpr double kMaxWholeElements = 1 << 24;  // of a tensor in a sampled case

fs::path file_of(const fs::path& folder, Port port, std::string_view suffix) {
  return folder / fmt::format("{}{}.npy", name_of(port), suffix);
}

// A sample fills whole heads of the inputs.
std::vector<RowRange> filled_rows(const Problem& problem, const Layout& layout, const Sample& sample) {
  std::set<std::pair<int64_t, int64_t>> heads;
  for (const RowRange& range : sample) {
    heads.emplace(layout.shape[0] == 1 ? 0 : range.batch, range.head * layout.shape[1] / problem.q_heads);
  }
  std::vector<RowRange> rows;
  rows.reserve(heads.size());
  for (const auto& [batch, head] : heads) rows.push_back({batch, head, 0, layout.stored_rows(batch)});
  return rows;
}

// One tensor's arrays. They have its logical shape, or else list its rows.
class SavedTensor {
 public:
  SavedTensor(const JudgedRun& run, Port port) : run_(run), port_(port), layout_(run.problem.layout(port)) {
    const Index4& shape = layout_.shape;
    const Sample& sample = run.expected.sample;
    is_listed_ = !sample.empty() && 1.0 * shape[0] * shape[1] * shape[2] * shape[3] > kMaxWholeElements;
    shape_.assign(shape.begin(), shape.end());
    if (!is_listed_) return;
    rows_ = is_output() ? judged_rows(run.problem, port, sample) : filled_rows(run.problem, layout_, sample);
    shape_ = {0, shape[3]};
    for (const RowRange& range : rows_) shape_[0] += range.end - range.begin;
  }

  double bytes() const {
    const double element = (is_narrow() ? 4 : 8) + (is_judged() ? 3 * sizeof(double) : 0);
    return elements() * element + (is_listed_ ? 3.0 * sizeof(int64_t) * shape_[0] : 0);
  }

  Json save(const fs::path& folder) {
    if (!is_listed_) rows_ = judged_rows(run_.problem, port_);
    if (is_listed_) save_rows(folder);
    if (is_float(layout_.type)) {
      is_narrow() ? save_values<float>(folder, NAN) : save_values<double>(folder, NAN);
    } else {
      save_values<int64_t>(folder, 0);
    }
    if (is_judged()) save_judgement(folder);
    constexpr std::array kStorages{"dense", "ragged", "paged"};
    return {{"role", is_output() ? "output" : "input"},
            {"type", name_of(layout_.type)},
            {"storage", kStorages.at(static_cast<size_t>(layout_.storage))},
            {"shape", layout_.shape},
            {"lengths", layout_.lengths},
            {"listed", is_listed_}};
  }

 private:
  bool is_output() const { return role_of(port_, run_.problem.graph().direction) == Role::Output; }
  bool is_judged() const { return run_.expected.outputs.contains(port_); }
  bool is_narrow() const { return is_float(layout_.type) && size_of(layout_.type) <= 4; }
  double elements() const { return std::accumulate(shape_.begin(), shape_.end(), 1.0, std::multiplies()); }
  const SparseBuffer& buffer() const { return (is_output() ? run_.after : run_.before).at(layout_.uid); }

  // Where a row starts in the arrays. `position` counts the listed rows.
  int64_t start_of(int64_t position, int64_t batch, int64_t head, int64_t row) const {
    const Index4& shape = layout_.shape;
    return (is_listed_ ? position : (batch * shape[1] + head) * shape[2] + row) * shape[3];
  }

  template <class T>
  void write(const fs::path& folder, std::string_view suffix, const std::vector<T>& values) const {
    write_file(file_of(folder, port_, suffix), npy_file<T>(shape_, values));
  }

  void save_rows(const fs::path& folder) const {
    std::vector<int64_t> indices;
    for (const RowRange& range : rows_) {
      for (int64_t row = range.begin; row < range.end; ++row)
        indices.insert(indices.end(), {range.batch, range.head, row});
    }
    write_file(file_of(folder, port_, ".rows"), npy_file<int64_t>(std::array{shape_[0], int64_t{3}}, indices));
  }

  template <class T>
  void save_values(const fs::path& folder, T absent) const {
    std::vector<T> values(static_cast<size_t>(elements()), absent);
    int64_t position = 0;
    for (const RowRange& range : rows_) {
      for (int64_t row = range.begin; row < range.end; ++row) {
        T* const out = &values[start_of(position++, range.batch, range.head, row)];
        for (int64_t column = 0; column < layout_.shape[3]; ++column) {
          const uint64_t bits =
              read_bits(buffer(), layout_.type, layout_.offset({range.batch, range.head, row, column}));
          // A double cannot hold every seed.
          out[column] =
              layout_.type == DataType::Int64 ? static_cast<T>(bits) : static_cast<T>(decode(layout_.type, bits));
        }
      }
    }
    write(folder, "", values);
  }

  void save_judgement(const fs::path& folder) const {
    std::vector<double> expected(static_cast<size_t>(elements()), NAN);
    std::vector<double> bound = expected;
    std::vector<double> ratio = expected;
    Tolerance tolerance(run_.problem, port_, run_.expected, run_.numerics, run_.after);
    std::vector<double> actual(layout_.shape[3]);
    run_.expected.outputs.at(port_).for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      tolerance.select(position, batch, head, row);
      read_row(layout_, buffer(), batch, head, row, actual);
      const int64_t start = start_of(position, batch, head, row);
      for (int64_t column = 0; column < layout_.shape[3]; ++column) {
        if (std::isnan(tolerance.wanted(column))) continue;
        expected[start + column] = tolerance.wanted(column);
        bound[start + column] = tolerance.bound(column, actual[column]);
        ratio[start + column] = tolerance.ratio(column, actual[column]);
      }
    });
    write(folder, ".expected", expected);
    write(folder, ".bound", bound);
    write(folder, ".ratio", ratio);
  }

  const JudgedRun& run_;
  Port port_;
  const Layout& layout_;
  bool is_listed_ = false;
  std::vector<int64_t> shape_;
  std::vector<RowRange> rows_;
};

}  // namespace

void save_outputs(const Outcome& outcome, const fs::path& folder) {
  std::map<Port, SavedTensor> tensors;
  double bytes = 0;
  for (const Port port : all_ports()) {
    if (!outcome.run || !outcome.run->problem.has(port)) continue;
    bytes += tensors.try_emplace(port, *outcome.run, port).first->second.bytes();
  }
  if (bytes > kMaxSavedBytes) {
    throw InputError(fmt::format("{}: the arrays would take {:.3g} GiB, above the limit of {}; shrink the case first",
                                 folder.string(), bytes / 0x1p30, kMaxSavedBytes >> 30));
  }
  // The index goes first and comes back last, so a folder that has one holds a single, whole run.
  fs::create_directories(folder);
  fs::remove(folder / kIndexFile);
  for (const Port port : all_ports()) {
    for (const char* suffix : kSuffixes) fs::remove(file_of(folder, port, suffix));
  }
  Json index = {{"format", "attest-outputs"},
                {"version", 1},
                {"verdict", name_of(outcome.verdict)},
                {"sampled", outcome.checked.sampled},
                {"tensors", Json::object()}};
  for (auto& [port, tensor] : tensors) index["tensors"][std::string(name_of(port))] = tensor.save(folder);
  write_file(folder / kIndexFile, pretty_json(index));
}

}  // namespace attest
