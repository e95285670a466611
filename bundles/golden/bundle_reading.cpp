#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "attest/bundles/golden/bundle_file.hpp"
#include "attest/bundles/golden/bundle_layout.hpp"
#include "attest/bundles/hdf5/file.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using namespace bundle_layout;
using Part = Damage::Part;

class BundleReader {
 public:
  explicit BundleReader(const std::filesystem::path& path) : label_(path.string()), file_(path) {}

  StoredBundle read() && {
    read_header();
    check_room_for_values();
    bundle().data = blank_buffers(problem());
    for (const auto& [uid, plan] : plan_buffers(problem())) {
      if (plan.role == Role::Input) bundle().data.at(uid) = read_dataset(input_slot(plan), Part::Input);
    }
    for (const Port port : problem().ports(Role::Output)) read_output(port);
    for (const auto& [name, entry] : file_.datasets()) {
      if (!seen_.contains(name)) fail(fmt::format("the dataset {} is no part of a bundle of this graph", name));
    }
    check_totals();
    return std::move(stored_);
  }

 private:
  Bundle& bundle() { return stored_.bundle; }
  const Problem& problem() const { return stored_.bundle.problem; }
  [[noreturn]] void fail(std::string_view cause) const { throw InputError(fmt::format("{}: {}", label_, cause)); }

  JsonField read_text(const std::string& name) {
    const std::string text = file_.attributes().at(name).string();
    if (text_hash(text) != file_.attributes().at(name + "_hash").string()) {
      fail(fmt::format("corrupt: the attribute {} does not match its hash", name));
    }
    hashes_.add(name, text_hash(text));
    return JsonField::parse(text, label_ + ": " + name);
  }

  void read_header() {
    const JsonField& root = file_.attributes();
    if (!root.find("format")) fail("an HDF5 file, but no bundle of attest's");
    root.format_version(kFormat, kVersion);
    bundle().contract_version = static_cast<int>(root.at("contract_version").integer(1, INT32_MAX));
    bundle().terms_version = static_cast<int>(root.at("terms_version").integer(1, INT32_MAX));
    if (bundle().contract_version > kContractVersion) {
      fail(fmt::format("contract version {} needs a newer attest", bundle().contract_version));
    }
    stored_.content_hash = root.at("content_hash").string();

    const JsonField provenance = read_text("provenance");
    bundle().provenance = {provenance.at("tool").string(), provenance.at("created").string(),
                           provenance.at("source").string(), provenance.at("inputs").string() == "recipes"};
    const JsonField recipe = read_text("case");
    if (!is_case_document(recipe)) recipe.fail("not a case");
    Json document = recipe.raw();
    document["graph"] = read_text("graph").raw();
    bundle().problem = resolve(read_case(JsonField::adopt(std::move(document), label_)));
  }

  const hdf5::Reader::Entry& entry_of(const Slot& slot) const {
    const auto found = file_.datasets().find(slot.name);
    if (found == file_.datasets().end()) fail(fmt::format("the dataset {} is missing", slot.name));
    if (found->second.shape != slot.shape) {
      fail(fmt::format("the dataset {} is declared as {}, but the graph calls for {}", slot.name,
                       describe(found->second.shape), describe(slot.shape)));
    }
    return found->second;
  }

  SparseBuffer read_dataset(const Slot& slot, Part part) {
    const std::string hash = entry_of(slot).attributes.at("hash").string();
    hdf5::Reader::Contents contents = file_.read(slot.name, slot.fill);
    seen_.insert(slot.name);
    hashes_.add(slot.name, hash);
    if (!contents.unreadable.empty()) {
      const hdf5::ChunkGrid::Chunk& first = contents.unreadable.front();
      const size_t others = contents.unreadable.size() - 1;
      const std::string message = fmt::format("{}: the {} elements from [{}] fail their checksum{}", slot.name,
                                              first.bytes / slot.shape.element_bytes(), fmt::join(first.start, ","),
                                              others > 0 ? fmt::format(", as do {} more chunks", others) : "");
      stored_.damage.push_back({part, message, false});
    } else if (dataset_hash(slot.shape, contents.bytes) != hash) {
      stored_.damage.push_back({part, slot.name + " does not match its hash: it was changed after it was written"});
    }
    return std::move(contents.bytes);
  }

  // Every value is stored, so a graph cannot make a small file cost much memory.
  void check_room_for_values() const {
    if (output_elements(problem()) * sizeof(double) > static_cast<double>(file_.capacity())) {
      fail("its graph declares more values than a file of this size can hold");
    }
  }

  void read_output(Port port) {
    ExpectedTensor& tensor = bundle().expected.outputs[port] = blank_tensor(problem(), port);
    const Slot values = values_slot(problem(), port);
    gather_rows(values, tensor.rows, read_dataset(values, Part::Values),
                std::as_writable_bytes(std::span(tensor.values)));

    const size_t damaged = stored_.damage.size();
    const Slot mask = mask_slot(problem(), port);
    if (read_dataset(mask, Part::Other) != mask_dataset(problem(), port) && stored_.damage.size() == damaged) {
      fail(mask.name + " marks other rows than today's contract does");
    }
    const std::string prefix = term_slot(problem(), port, "", false).name;
    for (const auto& [name, entry] : file_.datasets()) {
      if (name.starts_with(prefix)) read_term(port, name.substr(prefix.size()), entry.shape.dims.size() == 3, tensor);
    }
  }

  // Terms of another version are read too, since the file must be whole.
  void read_term(Port port, const std::string& name, bool per_row, ExpectedTensor& tensor) {
    const Slot slot = term_slot(problem(), port, name, per_row);
    const SparseBuffer dataset = read_dataset(slot, Part::Other);
    if (bundle().terms_version != kTermsVersion) return;
    for (const ErrorTermField& field : kErrorTermFields) {
      if (field.name != name || field.per_row != per_row) continue;
      std::vector<float>& term = tensor.terms.*field.array;
      term.resize(per_row ? tensor.row_count() : tensor.values.size());
      return gather_rows(slot, tensor.rows, dataset, std::as_writable_bytes(std::span(term)));
    }
    fail(fmt::format("{} is no error term of version {}", slot.name, kTermsVersion));
  }

  void check_totals() {
    if (hashes_.content() != stored_.content_hash) {
      stored_.damage.push_back({Part::Other, "content_hash is not that of the graph, the inputs and the values"});
    }
    if (hashes_.rest() != file_.attributes().at("rest_hash").string()) {
      stored_.damage.push_back({Part::Other, "rest_hash does not match: an error term is missing or was replaced"});
    }
  }

  std::string label_;
  hdf5::Reader file_;
  StoredBundle stored_;
  PartHashes hashes_;
  std::set<std::string> seen_;
};

}  // namespace

StoredBundle inspect_bundle(const std::filesystem::path& path) { return BundleReader(path).read(); }

StoredBundle read_bundle(const std::filesystem::path& path) {
  StoredBundle stored = inspect_bundle(path);
  if (stored.damage.empty()) return stored;
  throw InputError(fmt::format("{}: corrupt: {}", path.string(), stored.damage.front().message));
}

LoadedCase load_bundle(const std::filesystem::path& path) {
  Bundle bundle = read_bundle(path).bundle;
  LoadedCase loaded{.label = path.string()};
  if (bundle.contract_version != kContractVersion) {
    loaded.notes.push_back(
        fmt::format("the values follow contract version {}; `attest bundle verify` says whether they still hold",
                    bundle.contract_version));
  }
  if (bundle.terms_version != kTermsVersion) {
    for (auto& [port, today] : fast_oracle(bundle.problem, bundle.data).outputs) {
      bundle.expected.outputs.at(port).terms = std::move(today.terms);
    }
  }
  loaded.spec = std::move(bundle.problem.spec);
  loaded.inputs = std::move(bundle.data);
  loaded.expected = std::move(bundle.expected);
  return loaded;
}

std::optional<std::string> hash_if_up_to_date(const std::filesystem::path& path, const LoadedCase& loaded) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  try {
    const StoredBundle stored = read_bundle(path);
    const Bundle& bundle = stored.bundle;
    const bool same_maker = bundle.provenance.tool == tool_name() && bundle.contract_version == kContractVersion &&
                            bundle.terms_version == kTermsVersion;
    const bool same_inputs = loaded.inputs ? bundle.data == *loaded.inputs : bundle.provenance.from_recipes;
    const bool same_case = case_to_json(bundle.problem.spec) == case_to_json(loaded.spec);
    return same_maker && same_inputs && same_case ? std::optional(stored.content_hash) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace attest
