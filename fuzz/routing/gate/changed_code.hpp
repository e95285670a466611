// The kernels and files that differ between two sweeps.
#pragma once

#include <set>

#include "attest/fuzz/routing/gate/request_evidence.hpp"

namespace attest::routing {

// Those that need a campaign: changed, without a hash, new or gone. Each has the change that names its group.
std::map<std::string, Change> changed_kernels(const Sweep& base, const Sweep& head,
                                              std::span<const ChangedRequest> changes);

// Those that base used, and that head still ships and can no longer reach.
std::vector<std::string> stranded_kernels(const Sweep& base, const Sweep& head);

// Whether the engine's folder lay in a checkout, so that the files beside it are known.
bool has_host_code(const Sweep& sweep);

// Those that no request shows. `other_archs` adds the files in the folders of architectures that are not among `archs`.
std::set<std::string> changed_files(const Sweep& base, const Sweep& head, const std::vector<std::string>& archs,
                                    bool other_archs);

}  // namespace attest::routing
