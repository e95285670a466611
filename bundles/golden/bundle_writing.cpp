#include <nlohmann/json.hpp>

#include "attest/bundles/golden/bundle_file.hpp"
#include "attest/bundles/golden/bundle_layout.hpp"
#include "attest/bundles/hdf5/file.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

using namespace bundle_layout;

class BundleWriter {
 public:
  BundleWriter(const std::filesystem::path& path, const std::string& label, const Bundle& bundle)
      : file_(path, label), bundle_(bundle), problem_(bundle.problem) {}

  std::string write() {
    for (const auto& [uid, plan] : plan_buffers(problem_)) {
      if (plan.role == Role::Input) add(input_slot(plan), bundle_.data.at(uid), tensor_attributes(uid));
    }
    for (const auto& [port, tensor] : bundle_.expected.outputs) add_output(port, tensor);
    file_.finish(root_attributes());
    return hashes_.content();
  }

 private:
  Json tensor_attributes(Uid uid) const {
    return {{"uid", uid}, {"data_type", name_of(problem_.graph().find(uid)->type)}};
  }

  void add(const Slot& slot, const SparseBuffer& bytes, Json attributes = Json::object()) {
    const std::string hash = dataset_hash(slot.shape, bytes);
    hashes_.add(slot.name, hash);
    attributes["hash"] = hash;
    file_.add(slot.name, slot.shape, bytes, attributes);
  }

  void add_output(Port port, const ExpectedTensor& tensor) {
    add(values_slot(problem_, port), values_dataset(problem_, port, tensor),
        tensor_attributes(problem_.layout(port).uid));
    add(mask_slot(problem_, port), mask_dataset(problem_, port));
    for (const ErrorTermField& field : kErrorTermFields) {
      const std::vector<float>& term = tensor.terms.*field.array;
      if (term.empty()) continue;
      const Slot slot = term_slot(problem_, port, field.name, field.per_row);
      add(slot, scatter_rows(slot, tensor.rows, std::as_bytes(std::span(term))));
    }
  }

  Json root_attributes() {
    Json root = {{"format", kFormat},
                 {"version", kVersion},
                 {"contract_version", bundle_.contract_version},
                 {"terms_version", bundle_.terms_version}};
    const auto add_text = [&](const std::string& name, const Json& document) {
      const std::string text = compact_json(document);
      root[name] = text;
      root[name + "_hash"] = text_hash(text);
      hashes_.add(name, text_hash(text));
    };
    Json recipe = case_to_json(problem_.spec);
    recipe.erase("graph");
    const Provenance& provenance = bundle_.provenance;
    add_text("graph", graph_to_json(problem_.graph()));
    add_text("case", recipe);
    add_text("provenance", {{"tool", provenance.tool},
                            {"created", provenance.created},
                            {"source", provenance.source},
                            {"inputs", provenance.from_recipes ? "recipes" : "files"}});
    root["content_hash"] = hashes_.content();
    root["rest_hash"] = hashes_.rest();
    return root;
  }

  hdf5::Writer file_;
  const Bundle& bundle_;
  const Problem& problem_;
  PartHashes hashes_;
};

}  // namespace

std::string write_bundle(const std::filesystem::path& path, const Bundle& bundle) {
  std::string content_hash;
  replace_file(path, [&](const std::filesystem::path& temporary) {
    content_hash = BundleWriter(temporary, path.string(), bundle).write();
  });
  return content_hash;
}

}  // namespace attest
