// A shard's list of the cases that showed a new fault, from which a merge forms the groups of a single run.
// Each line has numbers: the case, the position of its group in the shard, and the positions of its traits.
#pragma once

#include <optional>
#include <string>

#include "attest/fuzz/campaign/campaign_folder.hpp"

namespace attest {

struct JournalEntry {
  int64_t case_number = 0;
  size_t group = 0;
  Traits traits;
};

class JournalWriter {
 public:
  JournalWriter(JournalIndex& index, const CampaignFolder& folder) : index_(index), path_(folder.journal_path()) {}

  void add(const JournalEntry& entry);
  // The added entries count once the campaign that holds the index is saved too.
  void flush();

 private:
  JournalIndex& index_;
  std::filesystem::path path_;
  std::string unsaved_;
};

// Holds no file open, since a merge may read a thousand journals side by side.
class JournalReader {
 public:
  JournalReader(JournalIndex index, size_t groups, const CampaignFolder& folder)
      : index_(std::move(index)), groups_(groups), path_(folder.journal_path()) {}

  // Throws InputError if the file is damaged.
  std::optional<JournalEntry> next();

 private:
  std::string_view take_line();
  uint64_t take_number(std::string_view& line, uint64_t end, const char* meaning) const;
  [[noreturn]] void fail(const std::string& cause) const;

  JournalIndex index_;
  size_t groups_;
  std::filesystem::path path_;
  int64_t taken_ = 0;  // bytes
  int64_t line_number_ = 0;
  std::string buffer_;
  size_t position_ = 0;  // in the buffer, of the next line
};

}  // namespace attest
