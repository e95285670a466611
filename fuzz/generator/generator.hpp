// Draws cases for an engine. Case i depends on the seed, the space and the engine, and on nothing that ran before.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/generator/genes.hpp"
#include "attest/fuzz/generator/space.hpp"
#include "attest/kernels/engine.hpp"
#include "attest/reference/cases/blueprint.hpp"

namespace attest {

struct GeneratorSettings {
  uint64_t seed = 0;
  Space space;
  std::string kernel_pattern;  // searched for in kernel names; empty matches all
  Options options;             // fixed for every case; the engine's other options are swept

  bool operator==(const GeneratorSettings&) const = default;
};

struct Draw {
  Blueprint blueprint;
  Genes genes{};
  std::map<std::string, int64_t> redrawn;  // graphs that the engine declined on the way to this one, by cause
};

class Generator {
 public:
  // Throws InputError if the pattern, the options and the space leave no kernel to aim at.
  Generator(const Engine& engine, GeneratorSettings settings);

  // Each run of as many cases as there are kernels aims at every kernel once.
  const KernelProfile& aim_of(int64_t index) const;
  const std::vector<KernelProfile>& aims() const { return aims_; }

  const Space& space() const { return settings_.space; }

  // With a parent, its pins and most of its seeds are inherited rather than drawn.
  Draw draw(int64_t index, const std::optional<Genes>& parent = std::nullopt) const;

 private:
  enum class Fit { Outside, Declined, OtherKernel, Aimed };

  Blueprint express(const KernelProfile& profile, const Genes& genes) const;
  Fit fit_of(const Blueprint& blueprint, const KernelProfile& profile, std::string& cause) const;

  const Engine& engine_;
  GeneratorSettings settings_;
  std::vector<OptionSpec> options_;
  std::vector<KernelProfile> aims_;
};

}  // namespace attest
