// One self-contained page, with no script and no outside resource. Every string is escaped as it goes in.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "attest/fuzz/runner/outcome.hpp"

namespace attest::reports {

enum class Tone { Plain, Good, Warning, Bad };

struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
};

class HtmlPage {
 public:
  HtmlPage(std::string_view title, std::string_view subtitle);

  void banner(Tone tone, std::string_view text);
  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void code(std::string_view text);
  void folded_code(std::string_view label, std::string_view text);
  void facts(const std::vector<std::pair<std::string, std::string>>& facts);
  void table(const Table& table);
  void bars(const std::vector<std::pair<std::string, int64_t>>& counts);
  void pictures(const std::vector<Picture>& pictures);

  // What is added between these two lies in a box, which starts folded unless `open`.
  void begin_card(Tone tone, std::string_view badge, std::string_view title, bool open);
  void end_card();
  // The same without a box, and always folded.
  void begin_fold(std::string_view label);
  void end_fold() { end_card(); }

  std::string finish() &&;

 private:
  std::string html_;
};

}  // namespace attest::reports
