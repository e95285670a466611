#include "attest/bundles/hipdnn/loader.hpp"

#include <fmt/format.h>

#include "attest/bundles/hipdnn/meta.hpp"
#include "attest/bundles/hipdnn/older_forms.hpp"
#include "attest/bundles/hipdnn/other_forms.hpp"
#include "attest/bundles/hipdnn/tensor_files.hpp"
#include "attest/bundles/sources/readings.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::hipdnn {
namespace {

void reseed(Case& spec, uint64_t seed) {
  spec.seed = seed;
  for (auto& [uid, recipe] : spec.recipes) recipe.seed.reset();
}

void note_readings(const LoadOptions& options, LoadedCase& loaded) {
  for (const DisputedReading& reading : disputed_readings(loaded.spec)) {
    const bool is_left_bound = reading.field == "left_bound";
    if (is_left_bound && options.older_left_bound) continue;
    loaded.notes.push_back(fmt::format("{}: {}; for {}, {}", reading.field, reading.ours, reading.theirs,
                                       is_left_bound ? "give --older-left-bound" : reading.edit_for_theirs));
  }
}

}  // namespace

LoadedCase load(const Sources& sources, const LoadOptions& options) {
  LoadedCase loaded{.label = sources.label, .spec = {.graph = read_graph(sources.graph)}};
  loaded.notes = note_older_forms(loaded.spec.graph, sources.label);
  raise_ranks(loaded.spec.graph);
  auto& left_bound = loaded.spec.graph.attributes.left_bound;
  if (options.older_left_bound && left_bound >= 0 && left_bound < INT64_MAX) ++*left_bound;
  const BlockRows blocks = sources.meta ? apply_meta(*sources.meta, loaded) : BlockRows();
  unpack_queries(loaded, sources.tensor_prefix);

  const bool may_have_files = !loaded.expected_rejection && sources.tensor_prefix;
  if (may_have_files && options.judges_outputs) {
    require_all_files_or_none(*sources.tensor_prefix, loaded);
  } else if (may_have_files && has_output_files(*sources.tensor_prefix, loaded.spec.graph)) {
    loaded.notes.emplace_back("its stored outputs are not looked at here; `attest bundle verify` judges them");
  }
  if (may_have_files && has_tensor_files(*sources.tensor_prefix, loaded)) {
    read_tensor_files(*sources.tensor_prefix, loaded);
    note_readings(options, loaded);
    return loaded;
  }
  if (options.seed) reseed(loaded.spec, *options.seed);
  try {
    note_readings(options, loaded);
    complete_integers(loaded.spec, blocks);
  } catch (const InvalidGraph&) {
    // The caller's resolve() finds the same fault, and some graphs are invalid on purpose.
    return loaded;
  }
  return loaded;
}

}  // namespace attest::hipdnn
