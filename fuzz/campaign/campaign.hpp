// Everything that a campaign has learnt. Its size does not grow with the number of cases.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/runner/outcome.hpp"
#include "attest/fuzz/runner/target.hpp"
#include "attest/fuzz/triage/traits.hpp"

namespace attest {

struct CampaignSettings {
  Target target;
  GeneratorSettings generator;
  bool guidance = false;
  bool invalid_graphs = false;  // also send graphs that break one rule

  bool operator==(const CampaignSettings&) const = default;
};

// The cases whose number is `index` modulo `count`.
struct Shard {
  int64_t index = 0;
  int64_t count = 1;

  bool operator==(const Shard&) const = default;
};

// The cases that fail for one cause: they show the same fault, and have every trait that it needs.
struct FindingGroup {
  std::string id;     // also names the shrunk case's file
  Finding finding;    // as the shrunk case shows it
  std::string shape;  // of the shrunk case
  Traits needs;       // the first case's traits that survived shrinking
  int64_t first_case = 0;
  Traits first_traits;
  int64_t cases = 0;
  bool known = false;  // listed in --known
  std::string note;    // the user's, from there
};

// For the id of a finding or of a reason for not judging.
std::string short_hash(const std::string& text);

struct KernelTally {
  Counts counts;
  double worst_ratio = 0;
  std::vector<bool> coverage;  // of basic blocks; empty on a GPU
};

// Marks the blocks of `added` in `total`, and says whether any was new.
bool add_coverage(std::vector<bool>& total, const std::vector<bool>& added);

struct CauseTally {
  int64_t cases = 0;
  int64_t first_case = 0;
  std::string example;
};

// What it takes to read a shard's journal (journal.hpp).
struct JournalIndex {
  int64_t bytes = 0;                // any beyond these are left over from a run that was killed
  std::vector<std::string> traits;  // its lines give them by position
};

struct Campaign {
  CampaignSettings settings;
  Shard shard;
  int64_t next_case = 0;  // all of the shard's cases below this one are counted
  bool merged = false;
  int64_t missing_shards = 0;           // of a merge
  std::optional<JournalIndex> journal;  // of one unguided shard among several

  Counts counts;
  int64_t long_cases = 0;  // judged, and spanning three or more key tiles
  Seconds seconds;
  double wall_seconds = 0;
  std::map<std::string, KernelTally> kernels;   // every kernel aimed at, reached or not
  std::map<std::string, int64_t> features;      // judged cases that use each
  std::map<std::string, CauseTally> declines;   // by cause key
  std::map<std::string, CauseTally> unjudged;   // by the id that names the saved case
  std::array<int64_t, 10> closeness{};          // passing cases by the tenth of the bound that they reached
  std::vector<FindingGroup> findings;           // the known ones, then by first case
  std::map<std::string, std::string> left_out;  // kernels that no graph reaches, and why
  std::vector<FindingGroup> fixed;              // known findings whose cases now pass

  // Of the findings that are not known.
  int64_t count_new(Verdict verdict) const;
};

}  // namespace attest
