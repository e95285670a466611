#include <fmt/format.h>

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

std::string describe(const Cluster& cluster) {
  const FindingGroup& group = cluster.first->group;
  std::string text = fmt::format("- **{}** {}", name_of(group.finding.verdict), code(title_of(group.finding)));
  if (!cluster.others.empty()) text += fmt::format(", and {} more like it", cluster.others.size());
  text += fmt::format("\n  - {}\n  - case: {}\n  - replay: {}\n", code(group.finding.summary),
                      code(describe_case(group)), markdown_code(cluster.first->replay));
  const std::string& on_gpu = cluster.first->gpu_replay;
  return on_gpu.empty() ? text : text + fmt::format("  - {}; on a GPU: {}\n", kExecutorNotice, markdown_code(on_gpu));
}

std::string describe_new(const CampaignReport& report) {
  std::vector<Cluster> clusters = clusters_of(report);
  std::erase_if(clusters, [](const Cluster& cluster) { return cluster.first->group.known; });
  if (clusters.empty()) return "";
  std::string text = "\n### New findings\n\n";
  for (size_t index = 0; index < std::min(clusters.size(), kMaxFindings); ++index) text += describe(clusters[index]);
  if (clusters.size() > kMaxFindings)
    text += fmt::format("- {} more are in report.html\n", clusters.size() - kMaxFindings);
  return text;
}

std::string list(std::string_view title, const std::vector<std::string>& items) {
  std::string text = items.empty() ? "" : fmt::format("\n### {}\n\n", title);
  for (size_t index = 0; index < std::min(items.size(), kMaxFindings); ++index)
    text += fmt::format("- {}\n", code(items[index]));
  return items.size() > kMaxFindings ? text + fmt::format("- {} more\n", items.size() - kMaxFindings) : text;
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
  std::vector<std::string> fixed;
  fixed.reserve(campaign.fixed.size());
  for (const FindingGroup& group : campaign.fixed) fixed.push_back(title_of(group.finding));

  std::string text = fmt::format("## attest: {}\n\n- {}\n- {}\n", headline(report), code(describe_run(campaign)),
                                 describe_reach(campaign));
  text += describe_new(report) + list("Not judged", gaps) + list("Fixed", fixed);
  return campaign.declines.empty() ? text : text + "\n### Declines\n\n" + markdown_table(decline_table(campaign));
}

}  // namespace attest::reports
