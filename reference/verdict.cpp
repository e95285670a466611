#include "attest/reference/verdict.hpp"

#include <algorithm>

#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

constexpr auto kVerdicts =
    std::to_array<std::string_view>({"pass", "fail", "hazard", "declined", "invalid", "unjudged"});

struct Kind {
  std::string_view name;
  Nature nature;
};

// In the order of FaultKind.
constexpr auto kKinds = std::to_array<Kind>({
    {"wrong-value", Nature::Result},
    {"wrong-mask", Nature::Result},
    {"unwritten", Nature::Result},
    {"stray-write", Nature::Access},
    {"padding-leak", Nature::Leak},
    {"out-of-bounds", Nature::Access},
    {"missing-wait", Nature::Timing},
    {"nondeterministic", Nature::Result},
    {"crash", Nature::Stop},
    {"hang", Nature::Stop},
    {"uninitialised", Nature::Result},
    {"race", Nature::Timing},
    {"wait-state", Nature::Timing},
    {"broken-claim", Nature::Routing},
    {"accepted-invalid", Nature::Routing},
});
static_assert(kKinds.size() == static_cast<size_t>(FaultKind::AcceptedInvalid) + 1);

}  // namespace

std::string_view name_of(Verdict verdict) { return kVerdicts.at(static_cast<size_t>(verdict)); }
std::string_view name_of(FaultKind kind) { return kKinds.at(static_cast<size_t>(kind)).name; }
Nature nature_of(FaultKind kind) { return kKinds.at(static_cast<size_t>(kind)).nature; }
std::optional<Verdict> verdict_named(std::string_view name) { return enum_named<Verdict>(kVerdicts, name); }
std::optional<FaultKind> fault_kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKinds, name, &Kind::name);
  return found != kKinds.end() ? std::optional(static_cast<FaultKind>(found - kKinds.begin())) : std::nullopt;
}

}  // namespace attest
