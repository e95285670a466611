#include "attest/bundles/golden/bundle.hpp"

#include <array>
#include <ctime>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// Values and error terms take up to 28 bytes an element.
constexpr double kMaxOutputElements = 0x1p29;

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts))};
}

}  // namespace

std::string tool_name() { return "attest " ATTEST_VERSION; }

double output_elements(const Problem& problem) {
  double elements = 0;
  for (const Port port : problem.ports(Role::Output)) {
    const Layout& layout = problem.layout(port);
    for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
      elements += 1.0 * layout.shape[1] * layout.stored_rows(batch) * layout.shape[3];
    }
  }
  return elements;
}

TensorData inputs_from_recipes(const Problem& problem, int threads) {
  TensorData data = materialize(problem, {}, threads);
  if (problem.is_backward()) derive_forward_results(problem, data, {.threads = threads});
  return data;
}

Bundle make_bundle(LoadedCase loaded, int threads) {
  Bundle bundle{.problem = resolve(std::move(loaded.spec)),
                .provenance = {tool_name(), utc_now(), loaded.label, !loaded.inputs}};
  if (output_elements(bundle.problem) > kMaxOutputElements) {
    throw Unsupported("the outputs are above a bundle's limit of 2^29 elements");
  }
  bundle.data = loaded.inputs ? *std::move(loaded.inputs) : inputs_from_recipes(bundle.problem, threads);
  bundle.expected = fast_oracle(bundle.problem, bundle.data, {.threads = threads});
  return bundle;
}

Bundle as_bundle(LoadedCase loaded, int threads) {
  if (!loaded.expected) return make_bundle(std::move(loaded), threads);
  return {resolve(std::move(loaded.spec)), std::move(loaded.inputs).value(), *std::move(loaded.expected)};
}

TensorData rounded_outputs(const Bundle& bundle) {
  TensorData outputs;
  for (const auto& output : bundle.expected.outputs) {
    const Layout& layout = bundle.problem.layout(output.first);
    SparseBuffer& buffer = outputs[layout.uid] = bundle.data.at(layout.uid);
    output.second.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      write_row(layout, buffer, batch, head, row, output.second.row(position));
    });
  }
  return outputs;
}

}  // namespace attest
