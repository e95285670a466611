// What the bundle commands share: doing one thing to many cases at once, and reporting on each in order.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "attest/bundles/sources/case_source.hpp"
#include "command.hpp"

namespace attest::cli {

// Those from Fail to Disputed are findings.
enum class Status {
  Pass,
  Whole,
  Written,
  UpToDate,
  Same,
  Skipped,
  Fail,
  Corrupt,
  Changed,
  Added,
  Removed,
  Disputed,
  Invalid,
  Unjudged
};

struct BundleResult {
  Status status = Status::Pass;
  std::vector<std::string> messages;
  std::string content_hash;
};

class BundleBatch {
 public:
  // Gets the position of an item and its share of the threads. It may throw any of attest's errors.
  using Work = std::function<BundleResult(size_t index, int threads)>;

  // `statuses` are the command's own. Those in `quiet` are counted and not listed.
  BundleBatch(std::vector<Status> statuses, std::vector<Status> quiet, int jobs, bool json);

  std::vector<CaseEntry> find(const std::vector<std::string>& paths, const LoadOptions& options);
  void run(const std::vector<std::string>& labels, const Work& work);
  void add(const std::string& label, BundleResult result);

  const std::vector<std::pair<std::string, BundleResult>>& results() const { return results_; }
  Exit status() const;
  Exit finish() const;  // prints the totals

 private:
  int64_t count(Status status) const;

  std::vector<Status> statuses_;
  std::vector<Status> quiet_;
  int jobs_;
  bool json_;
  SkipCounts skipped_;
  std::vector<std::pair<std::string, BundleResult>> results_;
};

}  // namespace attest::cli
