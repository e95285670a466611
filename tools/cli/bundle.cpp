#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "attest/bundles/golden/bundle_file.hpp"
#include "attest/bundles/golden/describe.hpp"
#include "attest/bundles/golden/lock_file.hpp"
#include "attest/bundles/golden/verify.hpp"
#include "attest/bundles/hipdnn/export.hpp"
#include "attest/bundles/sources/readings.hpp"
#include "attest/reference/support/error.hpp"
#include "bundle_batch.hpp"
#include "commands.hpp"
#include "target_flags.hpp"

namespace attest::cli {
namespace {

namespace fs = std::filesystem;

struct BundleFlags {
  std::vector<std::string> paths;
  std::string out;
  std::string lock;
  std::string write_lock;
  std::optional<int64_t> seed;
  std::optional<int64_t> jobs;
  bool older_left_bound = false;
  bool force = false;
  bool readings = false;
  bool json = false;
  bool judges_outputs = false;

  LoadOptions load() const {
    return {.older_left_bound = older_left_bound, .seed = seed, .judges_outputs = judges_outputs};
  }
  BundleBatch batch(std::vector<Status> statuses, std::vector<Status> quiet = {}) const {
    return {std::move(statuses), std::move(quiet), static_cast<int>(jobs.value_or(available_cores())), json};
  }
};

using Entries = std::vector<CaseEntry>;

const BundleResult kInvalidOnPurpose{Status::Skipped, {"the graph is invalid on purpose"}};

void run_each(BundleBatch& batch, const Entries& entries,
              const std::function<BundleResult(const CaseEntry&, int)>& work) {
  std::vector<std::string> labels;
  for (const CaseEntry& entry : entries) labels.push_back(entry.label);
  batch.run(labels, [&](size_t index, int threads) { return work(entries[index], threads); });
}

std::map<std::string, CaseEntry> by_name(const Entries& entries) {
  std::map<std::string, CaseEntry> named;
  for (const CaseEntry& entry : entries) {
    const auto [other, is_new] = named.emplace(entry.name.string(), entry);
    if (is_new) continue;
    throw InputError(fmt::format("{} and {} would both be called {}; name a folder that holds both",
                                 other->second.label, entry.label, other->first));
  }
  return named;
}

// What an earlier run left in the output folder is no input, unless it is regenerated in place.
Entries find_for_output(BundleBatch& batch, const BundleFlags& flags) {
  const fs::path out = fs::weakly_canonical(fs::absolute(flags.out) / "");
  const auto is_inside = [&](const fs::path& path) {
    const fs::path relative = fs::weakly_canonical(fs::absolute(path)).lexically_relative(out);
    return !relative.empty() && *relative.begin() != "..";
  };
  Entries entries = batch.find(flags.paths, flags.load());
  if (std::none_of(flags.paths.begin(), flags.paths.end(), is_inside)) {
    std::erase_if(entries, [&](const CaseEntry& entry) { return is_inside(entry.label); });
  }
  by_name(entries);
  return entries;
}

Bundle bundle_of(const CaseEntry& entry, int threads) {
  return entry.is_hdf5 ? read_bundle(entry.label).bundle : make_bundle(entry.load(), threads);
}

BundleResult result_of(const Verification& report, std::vector<std::string> messages) {
  constexpr std::array kStatuses{Status::Pass, Status::Corrupt, Status::Fail};
  messages.insert(messages.begin(), report.messages.begin(), report.messages.end());
  if (report.result == Verification::Result::Pass) {
    messages.insert(messages.begin(), fmt::format("rows confirmed by the exact oracle: {}", report.exact_rows));
  }
  return {kStatuses.at(static_cast<size_t>(report.result)), std::move(messages)};
}

BundleResult store(const CaseEntry& entry, const BundleFlags& flags, int threads) {
  LoadedCase loaded = entry.load();
  if (loaded.expected_rejection) return kInvalidOnPurpose;
  const fs::path path = (fs::path(flags.out) / entry.name).concat(kBundleExtension);
  const TensorData outputs = flags.judges_outputs ? std::move(loaded.outputs) : TensorData();
  if (!flags.force && flags.write_lock.empty() && outputs.empty()) {
    if (const auto hash = hash_if_up_to_date(path, loaded)) return {Status::UpToDate, {}, *hash};
  }
  BundleResult result{.messages = loaded.notes};
  if (flags.judges_outputs && !loaded.inputs)
    result.messages.emplace_back("it has no tensor files, so its inputs come from the seed");
  const Bundle bundle = make_bundle(std::move(loaded), threads);
  if (!outputs.empty()) result = result_of(verify_outputs(bundle, outputs, threads), result.messages);
  return result.status == Status::Pass ? BundleResult{Status::Written, result.messages, write_bundle(path, bundle)}
                                       : result;
}

Exit generate(const BundleFlags& flags) {
  BundleBatch batch = flags.batch({Status::Written, Status::UpToDate, Status::Fail}, {Status::UpToDate});
  const Entries entries = find_for_output(batch, flags);
  run_each(batch, entries, [&](const CaseEntry& entry, int threads) { return store(entry, flags, threads); });
  if (!flags.write_lock.empty() && batch.status() == Exit::Clean) {
    Lock lock;
    for (size_t index = 0; index < entries.size(); ++index) {
      const std::string& hash = batch.results()[index].second.content_hash;
      if (!hash.empty()) lock[entries[index].name.string()] = hash;
    }
    write_lock(flags.write_lock, lock);
  }
  return batch.finish();
}

BundleResult verify_files(const CaseEntry& entry, int threads) {
  LoadedCase loaded = entry.load();
  if (loaded.expected_rejection) return kInvalidOnPurpose;
  std::vector<std::string> notes = loaded.notes;
  const TensorData outputs = std::move(loaded.outputs);
  if (!outputs.empty())
    return result_of(verify_outputs(make_bundle(std::move(loaded), threads), outputs, threads), notes);
  resolve(loaded.spec);
  notes.insert(notes.begin(), "it stores no outputs");
  return {Status::Skipped, notes};
}

BundleResult verify_hdf5(const CaseEntry& entry, const std::optional<Lock>& lock, int threads) {
  const StoredBundle stored = inspect_bundle(entry.label);
  BundleResult result = result_of(verify_bundle(stored, threads), {});
  result.content_hash = stored.content_hash;
  if (!lock) return result;
  const auto locked = lock->find(entry.name.string());
  if (locked != lock->end() && locked->second == stored.content_hash) return result;
  if (result.status == Status::Pass) result.status = Status::Fail;
  result.messages.push_back(locked == lock->end() ? fmt::format("the lock file has no bundle {}", entry.name.string())
                                                  : fmt::format("its content hash is {}, and the lock file's is {}",
                                                                stored.content_hash, locked->second));
  return result;
}

Exit verify(const BundleFlags& flags) {
  BundleBatch batch = flags.batch({Status::Pass, Status::Fail, Status::Corrupt});
  const std::optional<Lock> lock = flags.lock.empty() ? std::nullopt : std::optional(read_lock(flags.lock));
  const Entries entries = batch.find(flags.paths, flags.load());
  run_each(batch, entries, [&](const CaseEntry& entry, int threads) {
    return entry.is_hdf5 ? verify_hdf5(entry, lock, threads) : verify_files(entry, threads);
  });
  Lock missing = lock.value_or(Lock());
  for (const CaseEntry& entry : entries) {
    if (entry.is_hdf5) missing.erase(entry.name.string());
  }
  for (const auto& [name, hash] : missing)
    batch.add(name, {Status::Fail, {"it is in the lock file, and was not found"}});
  return batch.finish();
}

Exit show(const BundleFlags& flags) {
  BundleBatch batch = flags.batch({Status::Whole});
  run_each(batch, batch.find(flags.paths, {}), [](const CaseEntry& entry, int /*threads*/) -> BundleResult {
    if (!entry.is_hdf5) {
      entry.load();
      return {Status::Skipped, {"not an HDF5 bundle"}};
    }
    const StoredBundle stored = read_bundle(entry.label);
    std::vector<std::string> lines = summarise(stored.bundle);
    lines.insert(lines.begin(), "content   " + stored.content_hash);
    return {Status::Whole, lines, stored.content_hash};
  });
  return batch.finish();
}

Exit export_bundles(const BundleFlags& flags) {
  BundleBatch batch = flags.batch({Status::Written});
  run_each(batch, find_for_output(batch, flags), [&](const CaseEntry& entry, int threads) {
    hipdnn::export_bundle(bundle_of(entry, threads), flags.out / entry.name);
    return BundleResult{Status::Written};
  });
  return batch.finish();
}

Exit list_readings(const BundleFlags& flags) {
  BundleBatch batch = flags.batch({Status::Same, Status::Disputed}, {Status::Same, Status::Skipped});
  run_each(batch, batch.find(flags.paths, {}), [](const CaseEntry& entry, int /*threads*/) {
    const LoadedCase loaded = entry.load();
    if (loaded.expected_rejection) return kInvalidOnPurpose;
    BundleResult result{Status::Same};
    for (const DisputedReading& reading : disputed_readings(loaded.spec)) {
      result.status = Status::Disputed;
      result.messages.push_back(fmt::format("{}: {}", reading.field, reading.ours));
      if (!reading.edit_for_ours.empty()) result.messages.push_back("  to keep that: " + reading.edit_for_ours);
      result.messages.push_back(fmt::format("  to keep {}: {}", reading.theirs, reading.edit_for_theirs));
    }
    return result;
  });
  return batch.finish();
}

Exit diff(const BundleFlags& flags) {
  if (flags.readings) return list_readings(flags);
  if (flags.paths.size() != 2) throw InputError("diff takes two paths, BEFORE and AFTER, or --readings");
  BundleBatch batch = flags.batch({Status::Same, Status::Changed, Status::Added, Status::Removed}, {Status::Same});
  const Entries before = batch.find({flags.paths[0]}, flags.load());
  Entries after = batch.find({flags.paths[1]}, flags.load());
  // Two single files are compared whatever they are called.
  if (before.size() == 1 && after.size() == 1 && !fs::is_directory(flags.paths[1])) after[0].name = before[0].name;
  const auto old_set = by_name(before);
  const auto new_set = by_name(after);
  Entries either = after;
  std::copy_if(before.begin(), before.end(), std::back_inserter(either),
               [&](const CaseEntry& entry) { return !new_set.contains(entry.name.string()); });

  run_each(batch, either, [&](const CaseEntry& entry, int threads) -> BundleResult {
    const std::string name = entry.name.string();
    if (!old_set.contains(name) || !new_set.contains(name)) {
      entry.load();
      return {old_set.contains(name) ? Status::Removed : Status::Added};
    }
    if (!entry.is_hdf5 && entry.load().expected_rejection) return kInvalidOnPurpose;
    const std::vector<std::string> lines =
        describe_changes(bundle_of(old_set.at(name), threads), bundle_of(entry, threads));
    return {lines.empty() ? Status::Same : Status::Changed, lines};
  });
  return batch.finish();
}

// One subcommand, with the flags that all of them have.
struct Verb {
  Verb(Command& bundle, const std::string& name, const std::string& description, const std::string& examples,
       const std::function<Exit(const BundleFlags&)>& run)
      : command(bundle.subcommand(name, description, examples)) {
    command.option("PATH", flags->paths, "Files or folders", Need::Required);
    command.option("--jobs", flags->jobs, 1, 4096, "Cores to use (default: all)");
    command.flag("--json", flags->json, "Print one JSON object");
    command.action([flags = flags, run] { return run(*flags); });
  }

  Verb& reads_hipdnn() {
    command.flag("--older-left-bound", flags->older_left_bound, "In hipDNN's files, left_bound L keeps L+1 keys");
    return *this;
  }
  Verb& judges_outputs() {
    flags->judges_outputs = true;
    return *this;
  }
  Verb& writes() {
    command.option("--out", flags->out, "The folder to write to", Need::Required);
    return *this;
  }

  std::shared_ptr<BundleFlags> flags = std::make_shared<BundleFlags>();
  Command command;
};

}  // namespace

void declare_bundle(Command& root) {
  Command bundle = root.subcommand("bundle", "Make, verify, compare and exchange golden HDF5 bundles");

  Verb generating(bundle, "generate", "Make bundles from recipe files, cases, findings, hipDNN graphs or sweeps",
                  "  attest bundle generate bundles/golden/quick.json --out golden/", generate);
  generating.reads_hipdnn().writes();
  generating.command.option("--seed", generating.flags->seed, 0, INT64_MAX, "Other inputs, for cases that store none");
  generating.command.option("--write-lock", generating.flags->write_lock,
                            "Remake every bundle, and record the hashes in this file");
  generating.command.flag("--force", generating.flags->force, "Also remake bundles that are up to date");

  Verb verifying(bundle, "verify", "Check that bundles, attest's or hipDNN's, are whole and hold today's answers",
                 "  attest bundle verify golden/ --lock bundles/golden/quick.lock", verify);
  verifying.reads_hipdnn().judges_outputs().command.option("--lock", verifying.flags->lock,
                                                           "The set must be exactly that of this lock file");

  const Verb showing(bundle, "show", "Summarise bundles", "  attest bundle show golden/window.h5", show);

  Verb comparing(bundle, "diff", "Explain what differs between two bundles or sets",
                 "  attest bundle diff before/ after/\n  attest bundle diff --readings integration-test-bundles/",
                 diff);
  comparing.reads_hipdnn().command.flag("--readings", comparing.flags->readings,
                                        "Instead, list the graphs whose meaning depends on a disputed reading");

  Verb(bundle, "import", "Verify hipDNN's bundles, and store those that pass as HDF5",
       "  attest bundle import quick/SdpaFwd/ --out golden/", generate)
      .reads_hipdnn()
      .judges_outputs()
      .writes();

  Verb(bundle, "export", "Write bundles as hipDNN's .json and .bin files",
       "  attest bundle export golden/ --out hipdnn/", export_bundles)
      .reads_hipdnn()
      .writes();
}

}  // namespace attest::cli
