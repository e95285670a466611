#include "attest/bundles/golden/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <future>

#include "attest/bundles/golden/differences.hpp"
#include "attest/bundles/golden/exact_sample.hpp"
#include "attest/bundles/sources/buffer_plan.hpp"
#include "attest/bundles/sources/readings.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/oracles/rounding_errors.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using Result = Verification::Result;

// Another reading explains stored values if it comes this much closer to them than ours.
constexpr double kMuchCloser = 1e-3;

// Tries each disputed reading, then all of them at once.
void name_reading(const Problem& problem, const std::function<bool(const Problem&)>& explains, Verification& report) {
  std::vector<DisputedReading> readings = disputed_readings(problem.spec);
  if (readings.size() > 1) readings.push_back(all_together(readings));
  for (const DisputedReading& reading : readings) {
    Case spec = problem.spec;
    reading.apply_theirs(spec.graph.attributes);
    if (!explains(resolve(std::move(spec)))) continue;
    report.messages.push_back(
        fmt::format("the outputs were made with {}; to keep them, {}", reading.theirs, reading.edit_for_theirs));
    return;
  }
}

// The usual case, which needs no error terms for the rows outside the sample.
bool has_todays_bits(const Bundle& bundle, const Expected& sampled, int threads) {
  if (sampled.sample.empty()) return value_differences(bundle.problem, sampled, bundle.expected).identical;
  const Expected values = fast_oracle(bundle.problem, bundle.data, {.threads = threads, .error_terms = false});
  return value_differences(bundle.problem, values, bundle.expected).identical;
}

void compare_with_today(const Bundle& bundle, int threads, Verification& report) {
  const Expected today = fast_oracle(bundle.problem, bundle.data, {.threads = threads});
  const ValueDifferences differences = value_differences(bundle.problem, today, bundle.expected);
  for (const ValueDifference& difference : differences.outputs) {
    report.messages.push_back(difference.describe("in the bundle", "by today's oracle"));
  }
  const auto explains = [&](const Problem& theirs) {
    const Expected values = fast_oracle(theirs, bundle.data, {.threads = threads, .error_terms = false});
    return value_differences(theirs, values, bundle.expected).largest() < kMuchCloser * differences.largest();
  };
  if (!differences.outputs.empty()) name_reading(bundle.problem, explains, report);
}

// Without `derive`, a backward bundle's O and Stats are taken as stored: they come from the oracle, not from a recipe.
std::vector<std::string> compare_with_recipes(const Bundle& bundle, int threads, bool derive) {
  const Problem& problem = bundle.problem;
  if (!bundle.provenance.from_recipes) return {};
  TensorData fresh = derive ? inputs_from_recipes(problem, threads) : materialize(problem, {}, threads);
  if (problem.is_backward() && !derive) {
    for (const Port port : {Port::O, Port::Stats})
      fresh.at(problem.layout(port).uid) = bundle.data.at(problem.layout(port).uid);
  }
  return input_differences(problem, bundle.data, "in the bundle", problem, fresh, "by its recipe");
}

// Recomputing finds the very elements that were rewritten, as long as what it starts from is whole.
Verification describe_damage(const StoredBundle& stored, int threads) {
  Verification report{Result::Corrupt};
  for (const Damage& damage : stored.damage) report.messages.push_back(damage.message);
  const auto any = [&](auto test) { return std::any_of(stored.damage.begin(), stored.damage.end(), test); };
  if (any([](const Damage& damage) { return !damage.is_readable; })) return report;
  const Bundle& bundle = stored.bundle;
  if (any([](const Damage& damage) { return damage.part == Damage::Part::Input; })) {
    for (std::string& line : compare_with_recipes(bundle, threads, true)) report.messages.push_back(std::move(line));
  } else if (any([](const Damage& damage) { return damage.part == Damage::Part::Values; })) {
    compare_with_today(bundle, threads, report);
  }
  return report;
}

// `today` may be a sample.
bool has_same_term(const ExpectedTensor& stored, const ExpectedTensor& today, const ErrorTermField& field) {
  const std::vector<float>& theirs = stored.terms.*field.array;
  const std::vector<float>& ours = today.terms.*field.array;
  if (theirs.empty() || ours.empty()) return ours.empty() == theirs.empty() || today.rows.empty();
  const int64_t width = field.per_row ? 1 : today.columns;
  const RowFinder finder(stored);
  bool same = true;
  today.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    const float* stored_row = &theirs[finder.position_of(batch, head, row) * width];
    same = same && std::memcmp(stored_row, &ours[position * width], width * sizeof(float)) == 0;
  });
  return same;
}

void compare_terms(const Bundle& bundle, const Expected& today, Verification& report) {
  if (bundle.terms_version != kTermsVersion) {
    report.messages.emplace_back("its error terms are of another version; `check` computes them afresh");
    return;
  }
  for (const auto& [port, tensor] : today.outputs) {
    for (const ErrorTermField& field : kErrorTermFields) {
      if (has_same_term(bundle.expected.outputs.at(port), tensor, field)) continue;
      report.result = Result::Changed;
      report.messages.push_back(fmt::format("the error term {} of {} is not today's", field.name, name_of(port)));
    }
  }
}

// `fast` has the sample's rows, with their error terms.
int64_t confirm_with_exact_oracle(const Bundle& bundle, const Expected& fast, const Sample& sample, int threads) {
  const Problem& problem = bundle.problem;
  const Expected exact = exact_values(problem, bundle.data, sample, threads);
  for (const ValueDifference& difference : value_differences(problem, fast, exact).outputs) {
    throw Unsupported("attest's oracles disagree: " + difference.describe("by the exact one", "by the fast one"));
  }
  return exact.outputs.at(problem.is_backward() ? Port::DQ : Port::O).row_count();
}

// A generator owes nothing to the gaps of its files, so only elements are judged.
Comparison judge(const Problem& problem, const Expected& expected, const TensorData& outputs, DataType weights) {
  TensorData data = blank_buffers(problem);
  for (const auto& [uid, bytes] : outputs) data.at(uid) = bytes;
  Comparison comparison = compare(problem, expected, {.weights = weights}, data);
  std::erase_if(comparison.mismatches, [](const Mismatch& mismatch) { return mismatch.kind == FaultKind::StrayWrite; });
  return comparison;
}

// Throws Unsupported if there is no mismatch only because a bound accepts anything.
std::vector<Mismatch> mismatches_of(const Problem& problem, const Expected& expected, const TensorData& outputs) {
  const Comparison loose = judge(problem, expected, outputs, resolution_of(problem));
  if (!loose.mismatches.empty() || loose.vacuous.empty()) return loose.mismatches;
  // Most generators keep P in fp32, and then a tighter bound can vouch for them.
  const Comparison tight = judge(problem, expected, outputs, DataType::Float);
  for (const Port port : loose.vacuous) {
    const bool fails = std::ranges::any_of(tight.mismatches, [&](const Mismatch& each) { return each.port == port; });
    if (!fails && std::ranges::count(tight.vacuous, port) == 0) continue;
    throw Unsupported(fmt::format("the stored {} was not judged: its bound accepts NaN or all zeros", name_of(port)));
  }
  return {};
}

// Whether another way to compute the outputs explains them.
bool fits(const Problem& problem, const TensorData& inputs, const TensorData& outputs, int threads) {
  const Expected expected = fast_oracle(problem, inputs, {.threads = threads});
  const Comparison comparison = judge(problem, expected, outputs, resolution_of(problem));
  return comparison.mismatches.empty() && comparison.vacuous.empty();
}

// Autograd works from O and Stats before they are rounded for their files.
bool passes_unrounded(const Problem& problem, const TensorData& inputs, const TensorData& outputs, int threads) {
  if (!problem.is_backward()) return false;
  Case spec = problem.spec;
  for (const Port port : {Port::O, Port::Stats}) spec.graph.find(port)->type = DataType::Double;
  const Problem wide = resolve(std::move(spec));
  TensorData data = inputs;
  for (const Port port : {Port::O, Port::Stats})
    data.at(wide.layout(port).uid) = SparseBuffer(wide.layout(port).bytes());
  derive_forward_results(wide, data, {.threads = threads});
  return fits(wide, data, outputs, threads);
}

}  // namespace

Verification verify_bundle(const StoredBundle& stored, int threads) {
  if (!stored.damage.empty()) return describe_damage(stored, threads);
  const Bundle& bundle = stored.bundle;
  const Sample sample = exact_sample(bundle.problem);
  const Expected sampled = fast_oracle(bundle.problem, bundle.data, {.threads = threads, .sample = sample});
  // These two checks are too short to share out, so they run beside the recomputation.
  auto short_checks = std::async(threads > 1 ? std::launch::async : std::launch::deferred, [&] {
    Verification checked{.messages = compare_with_recipes(bundle, 1, false)};
    checked.exact_rows = confirm_with_exact_oracle(bundle, sampled, sample, 1);
    return checked;
  });
  const bool identical = has_todays_bits(bundle, sampled, threads);
  Verification report = short_checks.get();
  if (!identical) compare_with_today(bundle, threads, report);
  if (!report.messages.empty()) {
    report.result = Result::Changed;
    report.messages.push_back(fmt::format("the file is whole, as {} wrote it under contract version {} (today's is {})",
                                          bundle.provenance.tool, bundle.contract_version, kContractVersion));
  } else if (!identical) {
    report.messages.emplace_back("today's values differ from the stored ones, though only by the rounding of fp64");
  } else {
    compare_terms(bundle, sampled, report);
  }
  return report;
}

Verification verify_outputs(const Bundle& today, const TensorData& outputs, int threads) {
  const Problem& problem = today.problem;
  Verification report{.exact_rows = confirm_with_exact_oracle(today, today.expected, exact_sample(problem), threads)};
  const std::vector<Mismatch> mismatches = mismatches_of(problem, today.expected, outputs);
  if (mismatches.empty()) return report;
  if (passes_unrounded(problem, today.data, outputs, threads)) {
    report.messages.emplace_back("the gradients follow from O and Stats before rounding, as autograd's do");
    return report;
  }
  report.result = Result::Changed;
  for (const Mismatch& mismatch : mismatches) report.messages.push_back(mismatch.summary);
  const auto explains = [&](const Problem& theirs) {
    return fits(theirs, today.data, outputs, threads) || passes_unrounded(theirs, today.data, outputs, threads);
  };
  name_reading(problem, explains, report);
  return report;
}

}  // namespace attest
