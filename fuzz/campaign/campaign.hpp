// Everything that a campaign has learnt. Its size does not grow with the number of cases.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/requirements.hpp"
#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/runner/target.hpp"
#include "attest/fuzz/triage/inference.hpp"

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

// The cases of one cause, in whichever kernels.
struct FindingGroup {
  std::string id;          // the cause's; also names the example's file
  Finding finding;         // as the example shows it
  Case example;            // the first case
  int64_t first_case = 0;  // -1 for the example of a known cause
  int64_t cases = 0;
  bool known = false;
  bool needs_shrinking = false;
  Traits traits;                // a new cause follows from them; of a known one, where and how it showed
  std::optional<Cause> stated;  // of a new cause in a campaign from before version 3
};

struct KnownCause {
  Cause cause;
  Replay::Status example = Replay::Status::NotTried;
};

// The first hash that a kernel was seen with, and how to see it again.
struct KernelBuild {
  std::string hash;
  int64_t first_case = 0;
  std::optional<Genes> parent;
  bool varies = false;  // from case to case, as for a kernel that is compiled on demand
};

struct KernelTally {
  Counts counts;
  double worst_ratio = 0;
  std::vector<bool> coverage;  // of basic blocks; empty on a GPU
  std::optional<KernelBuild> build;
};

struct ReasonTally {
  int64_t cases = 0;
  int64_t first_case = 0;
  std::string example;
};

inline constexpr const char* kStoppedEarly = "the campaign was stopped before its end; add --resume to carry on";

struct Campaign {
  CampaignSettings settings;
  Shard shard;
  int64_t next_case = 0;  // all of the shard's cases below this one are counted
  bool is_older = false;  // it was read from version 1 or 2
  bool merged = false;
  int64_t missing_shards = 0;  // of a merge
  std::string unfinished;      // why, unless it has run as far as it was asked to
  Requirements requirements;
  std::string library;            // the engine's, with its version
  bool computes_outputs = false;  // the engine does, on no device of attest's
  Counts counts;
  int64_t long_cases = 0;     // judged, and spanning three or more key tiles
  int64_t sampled_cases = 0;  // judged on some of their rows
  Seconds seconds;
  double wall_seconds = 0;
  std::map<std::string, KernelTally> kernels;    // every kernel aimed at, reached or not
  std::map<std::string, int64_t> features;       // judged cases that use each
  std::map<std::string, ReasonTally> declines;   // by cause key
  std::map<std::string, int64_t> redrawn;        // the same for graphs that were drawn again, and so are no cases
  std::map<std::string, ReasonTally> unjudged;   // by the id that names the saved case
  std::array<int64_t, 10> closeness{};           // passing cases by the tenth of the bound that they reached
  std::map<std::string, FindingGroup> findings;  // by id
  std::map<std::string, std::string> left_out;   // kernels that no graph reaches, and why
  std::optional<std::vector<KnownCause>> known;  // from --known

  // Of the findings that are not known.
  int64_t count_new(Verdict verdict) const;

  // The known causes that showed neither in their example nor in any case: with an example that passes, or with none
  // that was run.
  std::vector<const Cause*> fixed() const;
  std::vector<const Cause*> not_tried() const;

  // All known causes, then the new ones by their first case.
  std::vector<Cause> causes() const;
};

// A sentence for each part of the work that was not done.
std::vector<std::string> unmet(const Campaign& campaign);

}  // namespace attest
