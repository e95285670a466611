#include "attest/bundles/hipdnn/export.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/bundles/hipdnn/tensor_files.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::hipdnn {
namespace {

// The integers are given as recipes too, so that the graph still runs where its .bin files have not been fetched.
Json meta_of(const Bundle& bundle) {
  const Case& spec = bundle.problem.spec;
  Json meta = {{"format_version", spec.integers.empty() ? 1 : 2},
               {"generator", bundle.provenance.tool},
               {"generated_at", bundle.provenance.created},
               {"reference_source", fmt::format("attest's fp64 oracle, contract version {}", bundle.contract_version)},
               {"seed", spec.seed}};
  for (const auto& [uid, values] : spec.integers) {
    if (!values.empty())
      meta["inputs"][std::to_string(uid)] = {{"kind", "values"}, {"values", values}, {"repeat", false}};
  }
  return meta;
}

// hipDNN passes over keys that it does not know, and would then test something else.
void check_hipdnn_can_state(const Problem& problem) {
  if (problem.attributes().softcap) throw InputError("attest_softcap: hipDNN has no such attribute");
  if (problem.band.first_keys > 0) throw InputError("sink_size: hipDNN has no such attribute");
  if (features_of(problem).has(Feature::BlockDescale)) throw InputError("descales by token or block: hipDNN has none");
  for (const Tensor& tensor : problem.graph().tensors) {
    if (tensor.alias) throw InputError(tensor.name + ": hipDNN takes no views beside .bin files");
    if (tensor.spare_rows > 0) throw InputError(tensor.name + ": a .bin file has no spare rows");
    if (tensor.has_free_pad_rows) throw InputError(tensor.name + ": a .bin file's pad rows are compared");
    if (is_float(tensor.type) && is_quantised(tensor.type) && !is_fp8(tensor.type)) {
      throw InputError(fmt::format("{}: hipDNN's layout of {} is not known", tensor.name, name_of(tensor.type)));
    }
  }
}

}  // namespace

void export_bundle(const Bundle& bundle, const std::filesystem::path& stem) {
  check_hipdnn_can_state(bundle.problem);
  const std::string prefix = stem.string() + ".";
  const TensorData outputs = rounded_outputs(bundle);
  for (const auto& [uid, bytes] : bundle.data) {
    write_tensor_file(tensor_file(prefix, uid), outputs.contains(uid) ? outputs.at(uid) : bytes);
  }
  write_file(prefix + "meta.json", pretty_json(meta_of(bundle)));
  // Last, since it is the graph that makes a walk find the bundle.
  write_file(prefix + "json", pretty_json(graph_to_json(bundle.problem.graph())));
}

}  // namespace attest::hipdnn
