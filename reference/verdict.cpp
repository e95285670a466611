#include "attest/reference/verdict.hpp"

#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

constexpr auto kVerdicts =
    std::to_array<std::string_view>({"pass", "fail", "hazard", "declined", "invalid", "unjudged"});

constexpr auto kKinds = std::to_array<std::string_view>(
    {"wrong-value", "wrong-mask", "unwritten", "stray-write", "padding-leak", "out-of-bounds", "missing-wait",
     "nondeterministic", "crash", "hang", "uninitialised", "race", "broken-claim", "accepted-invalid"});

}  // namespace

std::string_view name_of(Verdict verdict) { return kVerdicts.at(static_cast<size_t>(verdict)); }
std::string_view name_of(FaultKind kind) { return kKinds.at(static_cast<size_t>(kind)); }
std::optional<Verdict> verdict_named(std::string_view name) { return enum_named<Verdict>(kVerdicts, name); }
std::optional<FaultKind> fault_kind_named(std::string_view name) { return enum_named<FaultKind>(kKinds, name); }

}  // namespace attest
