// Writes seeded fp64 problems and the fast oracle's answers to stdout, for agree_with_pytorch.py. Each is a line of
// JSON followed by the raw doubles of its arrays, in logical order and with NaN where nothing is stored.
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

using Json = nlohmann::json;

Blueprint draw(int seed) {
  Random random(seed);
  const Sizes limits = seed % 10 < 2 ? Sizes{140, 300, 40} : Sizes{20, 30, 12};
  Blueprint blueprint =
      random_blueprint(random, seed % 2 == 0 ? Direction::Forward : Direction::Backward, limits, DataType::Double);
  if (seed % 3 == 0) add_inference_features(random, blueprint);
  blueprint.bias_type = blueprint.sink_type = DataType::Double;
  // PyTorch has no such Philox stream, so it is given the mask.
  blueprint.features.set(Feature::RngDump, blueprint.features.has(Feature::DropoutPhilox));
  blueprint.recipes[Port::DropoutScale] = Recipe::fixed(2);
  blueprint.recipes[Port::DropoutScaleInv] = Recipe::fixed(0.5);
  return blueprint;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const Problem& problem, const Blueprint& blueprint) {
  const Attributes& asked = problem.attributes();
  return {{"queries", problem.queries},
          {"keys", problem.keys},
          {"scale", or_null(blueprint.attributes.scale)},
          {"softcap", or_null(asked.softcap)},
          {"probability", or_null(asked.dropout_probability)},
          {"left", asked.left_bound.value_or(-1)},
          {"right", asked.right_bound.value_or(-1)},
          {"causal", asked.causal_mask || asked.causal_mask_bottom_right},
          {"bottom_right", asked.causal_mask_bottom_right || asked.diagonal_alignment == Diagonal::BottomRight},
          {"first_keys", asked.sink_size.value_or(0)},
          {"alibi", asked.alibi_mask}};
}

void append_array(const Prepared& run, const Expected& expected, Port port, std::vector<double>& values) {
  const Layout& layout = run.problem.layout(port);
  const Index4& shape = layout.shape;
  const size_t first = values.size();
  values.resize(first + shape[0] * shape[1] * shape[2] * shape[3], NAN);
  const auto output = expected.outputs.find(port);
  blank_tensor(run.problem, port).for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    const auto place =
        std::span(values).subspan(first + ((batch * shape[1] + head) * shape[2] + row) * shape[3], shape[3]);
    if (output != expected.outputs.end()) {
      std::ranges::copy(output->second.row(position), place.begin());
    } else {
      read_row(layout, run.data.at(layout.uid), batch, head, row, place);
    }
  });
}

void dump(int seed) {
  const Blueprint blueprint = draw(seed);
  const Prepared run(blueprint);
  const Expected expected = run.fast({.error_terms = false});
  Json header = describe(run.problem, blueprint);
  std::vector<double> values;
  for (const Port port : all_ports()) {
    if (!run.problem.has(port) || port == Port::PageTableK || port == Port::PageTableV) continue;
    header["arrays"].push_back({name_of(port), run.problem.layout(port).shape});
    append_array(run, expected, port, values);
    // A page's own blocks need not be powers of two, so their length cannot be told from the shapes.
    if (facts_of(port).elements == Elements::Descale && run.problem.layout(port).storage == Storage::Paged) {
      header["block_rows"][name_of(port)] = run.problem.layout(port).block[2];
    }
  }
  std::puts(header.dump().c_str());
  std::fwrite(values.data(), sizeof(double), values.size(), stdout);
}

}  // namespace
}  // namespace attest::test

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (int seed = 0; seed < std::stoi(argv[1]); ++seed) attest::test::dump(seed);
}
