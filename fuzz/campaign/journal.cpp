#include "attest/fuzz/campaign/journal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {

void JournalWriter::add(const JournalEntry& entry) {
  unsaved_ += fmt::format("{} {}", entry.case_number, entry.group);
  for (const std::string& trait : entry.traits) {
    const auto position = std::ranges::find(index_.traits, trait) - index_.traits.begin();
    if (position == std::ssize(index_.traits)) index_.traits.push_back(trait);
    unsaved_ += fmt::format(" {}", position);
  }
  unsaved_ += '\n';
}

void JournalWriter::flush() {
  if (unsaved_.empty()) return;
  replace_tail(path_, index_.bytes, unsaved_);
  index_.bytes += std::ssize(unsaved_);
  unsaved_.clear();
}

std::optional<JournalEntry> JournalReader::next() {
  if (taken_ == index_.bytes) return std::nullopt;
  std::string_view line = take_line();
  JournalEntry entry;
  entry.case_number = static_cast<int64_t>(take_number(line, INT64_MAX, "a case"));
  entry.group = take_number(line, groups_, "a finding in campaign.json");
  while (!line.empty()) {
    entry.traits.insert(index_.traits[take_number(line, index_.traits.size(), "a trait in campaign.json")]);
  }
  return entry;
}

std::string_view JournalReader::take_line() {
  constexpr int64_t kBufferBytes = 1 << 16;
  ++line_number_;
  size_t end = buffer_.find('\n', position_);
  if (end == std::string::npos) {
    buffer_ = read_part(path_, taken_, std::min(kBufferBytes, index_.bytes - taken_));
    position_ = 0;
    end = buffer_.find('\n');
    if (end == std::string::npos) fail("cut short, or longer than 64 KiB");
  }
  const std::string_view line = std::string_view(buffer_).substr(position_, end - position_);
  position_ = end + 1;
  taken_ += std::ssize(line) + 1;
  return line;
}

uint64_t JournalReader::take_number(std::string_view& line, uint64_t end, const char* meaning) const {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(line.size(), word.size() + 1));
  uint64_t number = 0;
  const auto [stop, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || stop != word.end() || number >= end)
    fail(fmt::format("expected the number of {}", meaning));
  return number;
}

void JournalReader::fail(const std::string& cause) const {
  throw InputError(fmt::format("{}: line {}: {}", path_.string(), line_number_, cause));
}

}  // namespace attest
