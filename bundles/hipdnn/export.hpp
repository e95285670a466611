#pragma once

#include <filesystem>

#include "attest/bundles/golden/bundle.hpp"

namespace attest::hipdnn {

// Writes STEM.json, STEM.meta.json and a STEM.tensor<uid>.bin for every tensor, with the outputs rounded to their
// types. Throws InputError for a graph that hipDNN cannot express.
void export_bundle(const Bundle& bundle, const std::filesystem::path& stem);

}  // namespace attest::hipdnn
