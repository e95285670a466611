#include "bundle_batch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/json.hpp"
#include "progress.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

constexpr auto kStatusNames =
    std::to_array<std::string_view>({"pass", "whole", "written", "up-to-date", "same", "skipped", "fail", "corrupt",
                                     "changed", "added", "removed", "disputed", "invalid", "unjudged"});
static_assert(kStatusNames.size() == static_cast<size_t>(Status::Unjudged) + 1);

std::string_view name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

Exit exit_of(Status status) {
  if (status == Status::Invalid) return Exit::BadInput;
  if (status == Status::Unjudged) return Exit::Unjudged;
  return status >= Status::Fail ? Exit::Finding : Exit::Clean;
}

BundleResult attempt(const BundleBatch::Work& work, size_t index, int threads) {
  try {
    return work(index, threads);
  } catch (const InputError& error) {
    return {Status::Invalid, {error.what()}};
  } catch (const InvalidGraph& error) {
    return {Status::Invalid, {error.what()}};
  } catch (const Unsupported& error) {
    return {Status::Unjudged, {error.what()}};
  } catch (const std::bad_alloc&) {
    return {Status::Unjudged, {"attest ran out of memory"}};
  } catch (const std::exception& error) {
    return {Status::Unjudged, {fmt::format("internal error: {}", error.what())}};
  }
}

}  // namespace

BundleBatch::BundleBatch(std::vector<Status> statuses, std::vector<Status> quiet, int jobs, bool json)
    : statuses_(std::move(statuses)), quiet_(std::move(quiet)), jobs_(jobs), json_(json) {
  statuses_.insert(statuses_.end(), {Status::Skipped, Status::Invalid, Status::Unjudged});
}

std::vector<CaseEntry> BundleBatch::find(const std::vector<std::string>& paths, const LoadOptions& options) {
  std::vector<CaseEntry> entries;
  const SkipCounts skipped = walk_cases(paths, options, [&](const CaseEntry& entry) { entries.push_back(entry); });
  skipped_.other_operations += skipped.other_operations;
  skipped_.unrelated_files += skipped.unrelated_files;
  return entries;
}

void BundleBatch::run(const std::vector<std::string>& labels, const Work& work) {
  const int team = static_cast<int>(std::clamp<size_t>(labels.size(), 1, jobs_));
  std::vector<std::promise<BundleResult>> promises(labels.size());
  std::vector<std::future<BundleResult>> futures;
  futures.reserve(promises.size());
  for (auto& promise : promises) futures.push_back(promise.get_future());

  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads(team);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t index = next++; index < labels.size(); index = next++) {
        promises[index].set_value(attempt(work, index, jobs_ / team));
      }
    });
  }
  Progress progress;
  for (size_t index = 0; index < labels.size(); ++index) {
    while (futures[index].wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
      if (progress.is_due()) progress.show(1.0 * index / labels.size(), labels[index]);
    }
    progress.clear();
    add(labels[index], futures[index].get());
  }
}

void BundleBatch::add(const std::string& label, BundleResult result) {
  // An error from a reader starts with its file, which is named already.
  for (std::string& message : result.messages) {
    if (message.starts_with(label + ": ")) message.erase(0, label.size() + 2);
  }
  if (!json_ && std::count(quiet_.begin(), quiet_.end(), result.status) == 0) {
    fmt::print("{:<11}{}\n", name_of(result.status), printable(label));
    for (const std::string& message : result.messages) fmt::print("  {}\n", printable(message));
    std::fflush(stdout);
  }
  results_.emplace_back(label, std::move(result));
}

int64_t BundleBatch::count(Status status) const {
  return std::count_if(results_.begin(), results_.end(), [&](const auto& one) { return one.second.status == status; });
}

Exit BundleBatch::status() const {
  Exit status = count(Status::Skipped) == std::ssize(results_) ? Exit::Unjudged : Exit::Clean;
  for (const auto& [label, result] : results_) status = worst_of(status, exit_of(result.status));
  return status;
}

Exit BundleBatch::finish() const {
  Json json;
  std::string totals;
  for (const Status status : statuses_) {
    json["counts"][name_of(status)] = count(status);
    if (count(status) > 0) totals += fmt::format("{}{} {}", totals.empty() ? "" : ", ", count(status), name_of(status));
  }
  if (!json_) {
    if (skipped_.other_operations + skipped_.unrelated_files > 0) {
      fmt::print("skipped {} graphs of other operations and {} unrelated files\n", skipped_.other_operations,
                 skipped_.unrelated_files);
    }
    fmt::print("{}\n", totals.empty() ? "nothing was found" : totals);
    return status();
  }
  json["bundles"] = Json::array();
  for (const auto& [label, result] : results_) {
    json["bundles"].push_back({{"bundle", label}, {"status", name_of(result.status)}, {"messages", result.messages}});
    if (!result.content_hash.empty()) json["bundles"].back()["content_hash"] = result.content_hash;
  }
  json["skipped"] = {{"other_operations", skipped_.other_operations}, {"unrelated_files", skipped_.unrelated_files}};
  fmt::print("{}", pretty_json(json));
  return status();
}

}  // namespace attest::cli
