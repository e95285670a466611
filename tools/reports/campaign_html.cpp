#include <fmt/core.h>

#include "attest/reference/support/files.hpp"
#include "campaign_report.hpp"

namespace attest::reports {
namespace {

// The pictures show a mask better than the drawing at the end of the text.
std::string without_drawing(const Finding& finding) {
  return finding.kind == FaultKind::WrongMask ? finding.detail.substr(0, finding.detail.find("\nbatch "))
                                              : finding.detail;
}

void add_finding(HtmlPage& page, const Cluster& cluster) {
  const FindingGroup& group = cluster.first->group;
  const Finding& finding = group.finding;
  const bool fails = finding.verdict == Verdict::Fail;
  const std::string others = cluster.others.empty() ? "" : fmt::format(", and {} more like it", cluster.others.size());
  page.begin_card(fails ? Tone::Bad : Tone::Warning, name_of(finding.verdict), title_of(finding) + others,
                  fails && !group.known);
  page.paragraph(finding.summary);
  if (!finding.detail.empty()) page.code(without_drawing(finding));
  page.pictures(finding.pictures);
  std::vector<std::pair<std::string, std::string>> facts{{"case", describe_case(group)},
                                                         {"cases like it", std::to_string(group.cases)}};
  if (!group.note.empty()) facts.emplace_back("note", group.note);
  page.facts(facts);
  page.code(cluster.first->replay);
  if (!cluster.first->gpu_replay.empty())
    page.folded_code(fmt::format("This was {}. To try it on a GPU", kExecutorNotice), cluster.first->gpu_replay);
  page.folded_code("The case file", read_file(cluster.first->case_path));
  for (const ReportedFinding* other : cluster.others) {
    page.folded_code(other->group.finding.kernel, fmt::format("{}\n{}\n{}", other->group.finding.summary, other->replay,
                                                              read_file(other->case_path)));
  }
  page.end_card();
}

void add_findings(HtmlPage& page, const CampaignReport& report, bool known) {
  bool has_heading = false;
  for (const Cluster& cluster : clusters_of(report)) {
    if (cluster.first->group.known != known) continue;
    if (!std::exchange(has_heading, true)) page.heading(known ? "Known findings" : "New findings");
    add_finding(page, cluster);
  }
}

void add_gaps(HtmlPage& page, const CampaignReport& report) {
  if (report.unmet.empty() && report.campaign.unjudged.empty()) return;
  page.heading("Not judged");
  for (const std::string& sentence : report.unmet) page.paragraph("Required: " + sentence);
  Table table{{"cases", "reason", "first case"}};
  for (const auto& [id, tally] : report.campaign.unjudged) {
    table.rows.push_back({std::to_string(tally.cases), tally.example, report.unjudged_paths.at(table.rows.size())});
  }
  if (!table.rows.empty()) page.table(table);
}

void add_fixed(HtmlPage& page, const Campaign& campaign) {
  if (campaign.fixed.empty()) return;
  page.heading("Fixed");
  Table table{{"finding", "its case, which now passes", "note"}};
  for (const FindingGroup& group : campaign.fixed)
    table.rows.push_back({title_of(group.finding), describe_case(group), group.note});
  page.table(table);
}

void add_coverage(HtmlPage& page, const Campaign& campaign) {
  page.heading("Kernels");
  page.paragraph(describe_reach(campaign));
  page.table(kernel_table(campaign));

  page.heading("Judged cases by feature");
  std::vector<std::pair<std::string, int64_t>> features;
  for (const std::string& name : feature_names(Features::all())) {
    features.emplace_back(name, campaign.features.contains(name) ? campaign.features.at(name) : 0);
  }
  page.bars(features);

  if (!campaign.declines.empty()) {
    page.heading("Declines");
    page.table(decline_table(campaign));
  }

  page.heading("How close passing cases came to their bounds");
  std::vector<std::pair<std::string, int64_t>> tenths;
  tenths.reserve(campaign.closeness.size());
  for (const int64_t cases : campaign.closeness) {
    tenths.emplace_back(fmt::format("{} to {}%", 10 * tenths.size(), 10 * tenths.size() + 10), cases);
  }
  page.bars(tenths);
}

}  // namespace

std::string campaign_html(const CampaignReport& report) {
  HtmlPage page("attest campaign", describe_run(report.campaign));
  page.banner(tone_of(report), headline(report));
  add_findings(page, report, false);
  add_gaps(page, report);
  add_fixed(page, report.campaign);
  add_findings(page, report, true);
  add_coverage(page, report.campaign);
  return std::move(page).finish();
}

}  // namespace attest::reports
