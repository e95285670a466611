#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "attest/reference/cases/case_json.hpp"
#include "campaign_report.hpp"

namespace attest::reports {
namespace {

// The pictures show a mask better than the drawing at the end of the text.
std::string without_drawing(const Finding& finding) {
  return finding.kind == FaultKind::WrongMask ? finding.detail.substr(0, finding.detail.find("\nbatch "))
                                              : finding.detail;
}

void add_finding(HtmlPage& page, const ShownFinding& shown, const Case& example) {
  const Finding& finding = shown.finding;
  const bool fails = finding.verdict == Verdict::Fail;
  page.begin_card(fails ? Tone::Bad : Tone::Warning, name_of(finding.verdict), title_of(shown), fails && !shown.known);
  page.paragraph(finding.summary);
  if (!finding.detail.empty()) page.code(without_drawing(finding));
  page.pictures(finding.pictures);
  std::vector<std::pair<std::string, std::string>> facts = facts_of(shown);
  facts.emplace_back("cases like it", std::to_string(shown.cases));
  page.facts(facts);
  page.code(shown.replay);
  if (!shown.gpu_replay.empty())
    page.folded_code(fmt::format("This was {}. To try it on a GPU", kExecutorNotice), shown.gpu_replay);
  if (shown.kernels.size() > 1) page.folded_code("The kernels", fmt::format("{}", fmt::join(shown.kernels, "\n")));
  page.folded_code("The case file", pretty_json(case_to_json(example)));
  page.end_card();
}

void add_findings(HtmlPage& page, const CampaignReport& report, bool known) {
  bool has_heading = false;
  for (const ShownFinding& shown : report.findings) {
    if (shown.known != known) continue;
    if (!std::exchange(has_heading, true)) page.heading(known ? "Known findings" : "New findings");
    add_finding(page, shown, report.campaign.findings.at(shown.id).example);
  }
}

void add_gaps(HtmlPage& page, const CampaignReport& report) {
  if (report.unmet.empty() && report.campaign.unjudged.empty()) return;
  page.heading("Not judged");
  for (const std::string& sentence : report.unmet) page.paragraph("Not done: " + sentence);
  Table table{{"cases", "reason", "first case"}};
  for (const auto& [id, tally] : report.campaign.unjudged) {
    table.rows.push_back({std::to_string(tally.cases), tally.example, report.unjudged_paths.at(table.rows.size())});
  }
  if (!table.rows.empty()) page.table(table);
}

void add_causes(HtmlPage& page, std::string_view heading, const std::vector<const Cause*>& causes) {
  if (causes.empty()) return;
  page.heading(heading);
  Table table{{"cause", "trigger", "note"}};
  for (const Cause* cause : causes) table.rows.push_back({cause->id, describe_triggers(*cause), cause->note});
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

  if (!campaign.declines.empty() || !campaign.redrawn.empty()) {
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
  add_causes(page, "Fixed", report.campaign.fixed());
  add_findings(page, report, true);
  add_causes(page, "Known, and not tried", report.campaign.not_tried());
  add_coverage(page, report.campaign);
  return std::move(page).finish();
}

}  // namespace attest::reports
