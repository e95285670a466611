// Prints a Markdown table (docs/builtin.md): how soon campaigns find each planted fault, and whether the tests of
// hipDNN and FlashAttention would. Exits with 1 if a campaign misses a fault or a peer's rule refuses the clean kernel.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "attest/fuzz/campaign/worker.hpp"
#include "attest/kernels/architecture.hpp"
#include "attest/kernels/engines/builtin/builtin_engine.hpp"
#include "peer_rules.hpp"

namespace attest::benchmarks {
namespace {

constexpr uint64_t kSeeds = 5;
constexpr int64_t kMaxCases = 2000;

std::string spec_of(const PlantedFault& fault) { return fmt::format("builtin:fault={}", fault.name); }

// Counts the case that shows it.
std::optional<int64_t> cases_to_first_finding(const Target& target, uint64_t seed) {
  Worker worker({.target = target, .generator = {.seed = seed}});
  for (int64_t index = 0; index < kMaxCases; ++index) {
    if (!worker.perform({.index = index}).sightings.empty()) return index + 1;
  }
  return std::nullopt;
}

class Benchmark {
 public:
  explicit Benchmark(std::string arch) : arch_(std::move(arch)), device_(open_device("cpu", arch_)) {}

  bool run(std::span<const PlantedFault> chosen) {
    const auto clean = open_engine("builtin", arch_);
    for (const Peer& peer : peers_) {
      if (peer.suite.run(*clean, *device_) == Catch::Missed) continue;
      fmt::print(stderr, "{} refuses the clean kernel, so its column would mean nothing\n", peer.name);
      return false;
    }
    fmt::print("| fault | family | the bug | finding | cases, seeds 1-{} | {} | {} |\n|---|---|---|---|---|---|---|\n",
               kSeeds, peers_[0].name, peers_[1].name);
    for (const PlantedFault& fault : chosen) print_row(fault);

    const size_t faults = chosen.size();
    fmt::print("\nattest: {} of {} on every seed.\n", found_, faults);
    for (const Peer& peer : peers_) {
      fmt::print("{}: {} of {}, and {} by chance, on {} graphs.\n", peer.name, peer.caught, faults, peer.by_chance,
                 peer.suite.size());
    }
    return found_ == faults;
  }

 private:
  struct Peer {
    const char* name;
    PeerSuite suite;
    int caught = 0;
    int by_chance = 0;
  };

  void print_row(const PlantedFault& fault) {
    const std::string cases = campaign_cell(fault);
    const char* hazard = fault.verdict == Verdict::Hazard ? " (hazard)" : "";
    fmt::print("| `{}` | {} | {} | {}{} | {} |", fault.name, fault.family, fault.description, name_of(fault.kind),
               hazard, cases);
    for (Peer& peer : peers_) fmt::print(" {} |", peer_cell(peer, fault));
    fmt::print("\n");
    std::fflush(stdout);
  }

  std::string campaign_cell(const PlantedFault& fault) {
    std::string cell;
    bool always = true;
    for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
      const std::optional<int64_t> cases = cases_to_first_finding({spec_of(fault), arch_}, seed);
      always = always && cases;
      cell += (seed > 1 ? ", " : "") + (cases ? std::to_string(*cases) : "missed");
    }
    found_ += always ? 1 : 0;
    return cell;
  }

  const char* peer_cell(Peer& peer, const PlantedFault& fault) {
    const Catch result = peer.suite.run(*open_engine(spec_of(fault), arch_), *device_);
    if (result == Catch::Missed) return "missed";
    ++(result == Catch::Caught ? peer.caught : peer.by_chance);
    return result == Catch::Caught ? "caught" : "by chance";
  }

  std::string arch_;
  std::unique_ptr<Device> device_;
  std::array<Peer, 2> peers_{
      {{"hipDNN's rule", PeerSuite(PeerRule::HipDnn)}, {"FlashAttention's rule", PeerSuite(PeerRule::FlashAttention)}}};
  size_t found_ = 0;
};

}  // namespace
}  // namespace attest::benchmarks

int main(int count, char** arguments) {
  const std::string arch = count > 1 ? arguments[1] : "gfx942";
  std::vector<attest::PlantedFault> chosen;
  for (const attest::PlantedFault& fault : attest::planted_faults()) {
    if (count <= 2 || std::find(arguments + 2, arguments + count, fault.name) != arguments + count) {
      chosen.push_back(fault);
    }
  }
  if (attest::find_architecture(arch) == nullptr || std::ssize(chosen) < count - 2) {
    fmt::print(stderr, "usage: {} [gfx942|gfx950 [FAULT...]], with faults from docs/builtin.md\n", arguments[0]);
    return 2;
  }
  try {
    return attest::benchmarks::Benchmark(arch).run(chosen) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 3;
  }
}
