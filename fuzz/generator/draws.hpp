// The steps that fill a blueprint, in the order in which they run. Each has its own random stream, so that one can
// be drawn again while the others stay.
#pragma once

#include "attest/fuzz/generator/genes.hpp"
#include "attest/fuzz/generator/space.hpp"
#include "attest/kernels/engine.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::generator {

// `profile` is already narrowed to the space.
struct Aim {
  const KernelProfile& profile;
  const Space& space;
  Sizes pins{};

  int64_t pinned(Size size, int64_t drawn) const { return pins[size] != 0 ? pins[size] : drawn; }
};

void draw_features(const Aim& aim, Random& random, Blueprint& blueprint);
void draw_shape(const Aim& aim, Random& random, Blueprint& blueprint);
void draw_band(const Aim& aim, Random& random, Blueprint& blueprint);
void draw_layout(const Aim& aim, Random& random, Blueprint& blueprint);
void draw_huge_offsets(const Aim& aim, Random& random, Blueprint& blueprint);
void draw_inputs(const Aim& aim, Random& random, Blueprint& blueprint);

// Parts of draw_features and of draw_inputs.
void draw_encodings(const Aim& aim, Random& random, Blueprint& blueprint);
void fit_inputs_to_encodings(const Aim& aim, Random& random, Blueprint& blueprint);

// Moves one thing just outside what the profile declares. The engine must decline it or get it right.
void stray(const Aim& aim, Random& random, Blueprint& blueprint);

// The ports with a row per token, among those that the blueprint uses.
std::vector<Port> token_ports(const Blueprint& blueprint);

// One below, at or one above a multiple of `tile`, up to `tiles` of them; sometimes anywhere between.
int64_t near_edge(Random& random, int64_t tile, int64_t min_tiles, int64_t max_tiles);

}  // namespace attest::generator
