// Runs one request on both sides of a diff, and says what its change amounts to.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/routing/requests/facets.hpp"
#include "attest/fuzz/runner/runner.hpp"

namespace attest::routing {

// From the least to the most serious. Where witnesses differ, the most serious stands.
enum class Ruling { Harmless, Verified, StillWrong, Fix, Unverified, Regression };
inline constexpr auto kRulingNames =
    std::to_array<std::string_view>({"harmless", "verified", "still-wrong", "fix", "unverified", "regression"});
inline std::string_view name_of(Ruling ruling) { return kRulingNames.at(static_cast<size_t>(ruling)); }

enum class Standing { NotServed, Right, Wrong, NotRun };

Ruling rule(Change change, Standing base, Standing head);

struct Testimony {
  Standing standing = Standing::NotServed;
  std::string summary;  // the finding, the decline, or why nothing ran
  std::string detail;
};

struct Witness {
  Ruling ruling = Ruling::Harmless;
  Testimony base;
  Testimony head;
  Case request;
  std::optional<Blueprint> blueprint;  // of the request, if it can be shrunk
  std::optional<Case> probe;           // of the request, if only that showed a side to be wrong
  bool sampled = false;

  bool has_request() const { return !request.graph.tensors.empty(); }
  const Case& shown() const { return probe ? *probe : request; }
};

// Both sides on one architecture. What cannot be opened or run becomes a reason in a testimony, not an error.
class Bench {
 public:
  Bench(const EngineSource& base, const EngineSource& head, const std::string& arch, const std::string& device,
        int threads);

  // Runs each side that has a route on seeded inputs, then on up to `probes` mask probes.
  Witness examine(const Answer& base, const Answer& head, Case request, std::optional<Blueprint> blueprint,
                  int probes = 8);
  // For a request that was not recorded. Nothing unless it goes to a changed binary.
  std::optional<Witness> examine(const Blueprint& blueprint);

  // As small as it can be while the routes, the ruling and `condition` stay.
  Witness minimise(Witness witness, const Condition& condition);

  // Null unless both sides can be run.
  const Engine* runnable_head() const;
  Witness without_a_run() const;
  int64_t runs() const { return runs_; }

 private:
  struct Side {
    std::shared_ptr<const Engine> engine;
    std::optional<Runner> runner;
    std::string obstacle;  // if there is no runner
  };

  Testimony testify(Side& side, const Answer& answer, int probes, Witness& witness);
  std::pair<Answer, Answer> ask_both(const Problem& problem) const;

  std::string arch_;
  Side base_;
  Side head_;
  bool explain_ = false;
  int64_t runs_ = 0;
};

// Requests with equal traits differ only in sizes, types and layouts: a router that mistakes the mask or the scale
// of one is likely to mistake the other's.
std::string mask_traits(const Problem& problem);

}  // namespace attest::routing
