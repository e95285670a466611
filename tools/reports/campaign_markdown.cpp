#include <fmt/format.h>
#include <fmt/ranges.h>

#include "campaign_report.hpp"
#include "escape.hpp"

namespace attest::reports {
namespace {

// Keeps the page within what a job summary or a comment takes.
constexpr size_t kMaxFindings = 30;
constexpr size_t kMaxText = 500;

std::string code(const std::string& text) { return markdown_code(clipped(text, kMaxText)); }

std::string cell(const std::string& text) {
  return text.find_first_not_of("0123456789%") == std::string::npos ? text : code(text);
}

std::string item_for(const ShownFinding& shown) {
  std::string text = fmt::format("- **{}** {}\n  - {}\n", name_of(shown.finding.verdict), code(title_of(shown)),
                                 code(shown.finding.summary));
  for (const auto& [name, value] : facts_of(shown)) text += fmt::format("  - {}: {}\n", name, code(value));
  text += fmt::format("  - replay: {}\n", markdown_code(shown.replay));
  return shown.gpu_replay.empty()
             ? text
             : text + fmt::format("  - {}; on a GPU: {}\n", kExecutorNotice, markdown_code(shown.gpu_replay));
}

std::string describe_new(const CampaignReport& report) {
  const size_t count = std::ranges::count(report.findings, false, &ShownFinding::known);
  if (count == 0) return "";
  std::string text = "\n### New findings\n\n";
  for (size_t index = 0; index < std::min(count, kMaxFindings); ++index) text += item_for(report.findings[index]);
  if (count > kMaxFindings) text += fmt::format("- {} more are in report.html\n", count - kMaxFindings);
  return text;
}

std::vector<std::string> describe_each(const std::vector<const Cause*>& causes) {
  std::vector<std::string> items;
  items.reserve(causes.size());
  for (const Cause* cause : causes) items.push_back(describe(*cause));
  return items;
}

std::string list(std::string_view title, const std::vector<std::string>& items) {
  std::string text = items.empty() ? "" : fmt::format("\n### {}\n\n", title);
  for (size_t index = 0; index < std::min(items.size(), kMaxFindings); ++index)
    text += fmt::format("- {}\n", code(items[index]));
  return items.size() > kMaxFindings ? text + fmt::format("- {} more\n", items.size() - kMaxFindings) : text;
}

std::string describe_known(const CampaignReport& report) {
  std::vector<std::string> items;
  for (const ShownFinding& shown : report.findings) {
    if (shown.known) items.push_back(fmt::format("{}: {}", shown.id, counted(shown.cases, "case")));
  }
  if (items.empty()) return "";
  return fmt::format("\n<details><summary>{} showed again</summary>\n{}\n</details>\n",
                     counted(std::ssize(items), "known cause"), list("Known findings", items));
}

}  // namespace

std::string markdown_table(const Table& table) {
  std::string text = fmt::format("| {} |\n|", fmt::join(table.header, " | "));
  for (size_t column = 0; column < table.header.size(); ++column) text += "---|";
  for (const std::vector<std::string>& row : table.rows) {
    text += "\n|";
    for (const std::string& value : row) text += fmt::format(" {} |", cell(value));
  }
  return text + '\n';
}

std::string campaign_markdown(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  std::vector<std::string> gaps = report.unmet;
  for (const auto& [id, tally] : campaign.unjudged)
    gaps.push_back(fmt::format("{} cases: {}", tally.cases, tally.example));
  std::string text = fmt::format("## attest: {}\n\n- {}\n- {}\n", headline(report), code(describe_run(campaign)),
                                 describe_reach(campaign));
  text += describe_new(report) + list("Not judged", gaps) + list("Fixed", describe_each(campaign.fixed())) +
          describe_known(report) + list("Known, and not tried", describe_each(campaign.not_tried()));
  const Table declines = decline_table(campaign);
  return declines.rows.empty() ? text : text + "\n### Declines\n\n" + markdown_table(declines);
}

}  // namespace attest::reports
