#include "attest/fuzz/routing/record/answer.hpp"

#include <algorithm>

#include "attest/fuzz/routing/record/launch_text.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::routing {
namespace {

Change classify_routes(const Answer& base, const Answer& head) {
  const auto same_name = [](const RoutedKernel& a, const RoutedKernel& b) { return a.name == b.name; };
  if (!std::equal(base.kernels.begin(), base.kernels.end(), head.kernels.begin(), head.kernels.end(), same_name)) {
    return Change::Rerouted;
  }
  const auto same_hash = [](const RoutedKernel& a, const RoutedKernel& b) { return a.hash == b.hash; };
  if (!std::ranges::equal(base.kernels, head.kernels, same_hash)) return Change::BinaryChanged;
  const bool has_both = base.numerics && head.numerics;
  if (base.launch != head.launch || (has_both && base.scratch != head.scratch)) return Change::LaunchChanged;
  if (has_both && base.numerics != head.numerics) return Change::NumericsChanged;
  return changed_binaries(base, head).empty() ? Change::Unchanged : Change::NoHash;
}

std::string scratch_hash(const Plan& plan) {
  constexpr size_t kDigits = 16;
  if (plan.scratch.empty()) return "";
  Hasher hasher;
  for (const Scratch& scratch : plan.scratch) hash_content(scratch.bytes, hasher);
  return hasher.hex().substr(0, kDigits);
}

// An absent rounding is the finest.
bool is_coarser(std::optional<DataType> type, std::optional<DataType> than) {
  if (!type || !than) return type.has_value();
  if (!is_float(*type) || !is_float(*than)) return type != than && is_quantised(*type);
  return format_of(*type).mantissa_bits < format_of(*than).mantissa_bits ||
         format_of(*type).exponent_bits < format_of(*than).exponent_bits;
}

}  // namespace

std::string Answer::summary() const {
  if (!routed())
    return kind == Kind::Unsupported ? "not asked" : (kind == Kind::Declined ? "declined: " : "failed: ") + cause;
  std::string names;
  for (const RoutedKernel& kernel : kernels) names += (names.empty() ? "" : " + ") + kernel.name;
  return names;
}

Answer ask(const Engine& engine, const Problem& problem) {
  try {
    Routing routing = engine.route(problem);
    if (auto* decline = std::get_if<Decline>(&routing)) {
      return {.kind = Answer::Kind::Declined, .cause = std::move(decline->cause), .detail = std::move(decline->detail)};
    }
    Route& route = std::get<Route>(routing);
    const Plan plan = engine.plan(problem, nullptr, {});
    return {.kind = Answer::Kind::Routed,
            .kernels = std::move(route.kernels),
            .launch = launch_text(plan),
            .numerics = route.numerics,
            .scratch = scratch_hash(plan)};
  } catch (const Unsupported& limit) {
    return {.kind = Answer::Kind::Unsupported, .cause = "unsupported", .detail = limit.what()};
  } catch (const EngineFailure& failure) {
    return {.kind = Answer::Kind::Failed, .cause = std::string(name_of(failure.kind())), .detail = failure.what()};
  }
}

Change classify(const Answer& base, const Answer& head) {
  if (head.kind == Answer::Kind::Failed || head.kind == Answer::Kind::Unsupported) return Change::EngineFailed;
  if (base.routed()) return head.routed() ? classify_routes(base, head) : Change::Lost;
  if (head.routed()) return Change::Gained;
  if (base.kind != head.kind || base.cause != head.cause) return Change::CauseChanged;
  return base.detail == head.detail ? Change::Unchanged : Change::WordingOnly;
}

std::vector<std::string> changed_binaries(const Answer& base, const Answer& head) {
  std::vector<std::string> names;
  for (size_t index = 0; index < head.kernels.size(); ++index) {
    const RoutedKernel& kernel = head.kernels[index];
    if (kernel.hash.empty() || kernel.hash != base.kernels.at(index).hash) names.push_back(kernel.name);
  }
  return names;
}

std::string looser_numerics(const Answer& base, const Answer& head) {
  if (!base.numerics || !head.numerics) return "";
  const Numerics& was = *base.numerics;
  const Numerics& is = *head.numerics;
  if (is_coarser(is.accumulator, was.accumulator)) return "accumulator";
  if (is_coarser(is.weights, was.weights)) return "weights";
  for (const OptionalRounding& each : kOptionalRoundings) {
    if (is_coarser(is.*each.type, was.*each.type)) return each.name;
  }
  if (is.weight_scale != was.weight_scale && is.weight_scale != WeightScale::Score) return "weight_scale";
  if (is.rounding == Rounding::TowardZero && was.rounding != Rounding::TowardZero) return "rounding";
  if (is.flushes_subnormals && !was.flushes_subnormals) return "flushes_subnormals";
  if (is.top_of(is.weights) < was.top_of(is.weights)) return "quantised_top";
  if (is.weight_floor > was.weight_floor) return "weight_floor";
  return is.exp_error > was.exp_error ? "exp_error" : "";
}

}  // namespace attest::routing
