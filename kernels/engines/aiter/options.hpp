// The engine's options: what AITER takes from its caller or from the device, and not from the graph.
#pragma once

#include <vector>

#include "attest/kernels/engine.hpp"

namespace attest::aiter {

// The tables' bf16_cvt column.
enum class Conversion { NearestEven, NearestAway, TowardZero, Any };

// Which of AITER's entry points is called, where several serve a graph.
enum class Entry { Plain, Persistent, RoundRobin, Prefill, V4 };
// The tables' Hp column.
enum class Precision { Normal, High, Ultra };

struct Settings {
  Conversion conversion = Conversion::NearestAway;
  bool mi308 = false;
  std::optional<bool> fp32_atomics;  // unset: as the Python chooses
  Entry entry = Entry::Plain;
  Precision precision = Precision::High;
  bool splits_keys = true;

  bool is_persistent() const { return entry == Entry::Persistent || entry == Entry::RoundRobin; }
};

// Only a whole checkout has this one.
inline const OptionSpec kLauncher{
    "launcher", {"checkout", "attest"}, "whose host code launches: the checkout's, or attest's copy"};

std::vector<OptionSpec> option_specs();
Settings settings_of(const Problem& problem);  // throws InputError for a value that its option lacks

// The option that selects each setting.
Options::value_type rounding_option(Conversion conversion);
Options::value_type chip_option(bool mi308);
Options::value_type atomics_option(bool fp32);
Options::value_type entry_option(Entry entry);
Options::value_type precision_option(Precision precision);

Rounding rounding_of(Conversion conversion);

}  // namespace attest::aiter
