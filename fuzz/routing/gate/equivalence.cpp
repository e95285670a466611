#include "attest/fuzz/routing/gate/equivalence.hpp"

#include <unordered_map>

#include "attest/fuzz/routing/requests/parallel.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::routing {
namespace {

uint64_t launch_key(const Meaning& meaning, const Answer& answer) {
  const std::hash<std::string> hash;
  uint64_t key = derive_seed(meaning.frame, hash(answer.launch));
  for (const RoutedKernel& kernel : answer.kernels) key = derive_seed(key ^ hash(kernel.name), hash(kernel.hash));
  return key;
}

// The first request with a launch, and the first with that launch and another meaning.
struct Sharers {
  size_t first;
  std::optional<size_t> second;
};

}  // namespace

std::vector<Meaning> meanings_of(const RequestSpace& space, int threads) {
  std::vector<Meaning> meanings(space.size());
  for_each_index(space.size(), threads, [&](size_t request) {
    if (const auto problem = space.problem(request)) meanings[request] = meaning_of(*problem);
  });
  return meanings;
}

std::vector<InconsistentPair> find_inconsistencies(const std::vector<Meaning>& meanings, const Sweep& sweep) {
  const auto twin_key = [&](size_t request) {
    return derive_seed(meanings[request].frame, meanings[request].any_lengths);
  };
  const auto differ = [&](size_t a, size_t b) { return meanings[a].these_lengths != meanings[b].these_lengths; };

  std::unordered_map<uint64_t, size_t> served(meanings.size());
  std::unordered_map<uint64_t, Sharers> launches(meanings.size());
  std::vector<const Sharers*> sharers(meanings.size());
  for (size_t request = 0; request < meanings.size(); ++request) {
    const Answer& answer = sweep.answers[request];
    if (!answer.routed()) continue;
    served.try_emplace(twin_key(request), request);
    if (answer.launch.empty()) continue;
    Sharers& seen = launches.try_emplace(launch_key(meanings[request], answer), Sharers{request}).first->second;
    if (!seen.second && differ(seen.first, request)) seen.second = request;
    sharers[request] = &seen;
  }

  std::vector<InconsistentPair> pairs;
  for (size_t request = 0; request < meanings.size(); ++request) {
    if (const Sharers* seen = sharers[request]; seen != nullptr && seen->second) {
      pairs.push_back(
          {Inconsistency::SharedLaunch, request, differ(seen->first, request) ? seen->first : *seen->second});
    } else if (sweep.answers[request].kind == Answer::Kind::Declined) {
      const auto twin = served.find(twin_key(request));
      if (twin != served.end()) pairs.push_back({Inconsistency::RefusedTwin, request, twin->second});
    }
  }
  return pairs;
}

}  // namespace attest::routing
