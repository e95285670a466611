#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "attest/reference/cases/case_json.hpp"
#include "campaign_report.hpp"
#include "escape.hpp"

namespace attest::reports {
namespace {

// A card with its pictures and its case takes some 20 kB.
constexpr size_t kMaxCards = 150;
constexpr size_t kMaxOpenCards = 10;
constexpr size_t kRowsInFold = 250;

// The pictures show a mask better than the drawing at the end of the text.
std::string without_drawing(const Finding& finding) {
  return finding.kind == FaultKind::WrongMask ? finding.detail.substr(0, finding.detail.find("\nbatch "))
                                              : finding.detail;
}

void add_finding(HtmlPage& page, const ShownFinding& shown, const Case& example, bool is_open) {
  const Finding& finding = shown.finding;
  const bool fails = finding.verdict == Verdict::Fail;
  page.begin_card(fails ? Tone::Bad : Tone::Warning, name_of(finding.verdict),
                  title_of(shown) + (shown.trigger.empty() ? "" : ", if " + shown.trigger), is_open);
  page.paragraph(finding.summary);
  std::vector<std::pair<std::string, std::string>> facts = facts_of(shown);
  facts.emplace_back("cases like it", std::to_string(shown.cases));
  page.facts(facts);
  page.pictures(finding.pictures);
  if (!finding.detail.empty()) page.code(without_drawing(finding));
  page.code(shown.replay);
  if (!shown.gpu_replay.empty())
    page.folded_code(fmt::format("This was {}. To try it on a GPU", kExecutorNotice), shown.gpu_replay);
  if (shown.kernels.size() > 1) page.folded_code("The kernels", fmt::format("{}", fmt::join(shown.kernels, "\n")));
  page.folded_code("The case file", pretty_json(case_to_json(example)));
  page.end_card();
}

// A folded list costs a browser nothing to lay out.
void add_briefly(HtmlPage& page, std::span<const ShownFinding> findings, size_t first) {
  for (; first < findings.size(); first += kRowsInFold) {
    const size_t end = std::min(first + kRowsInFold, findings.size());
    Table table{{"verdict", "finding", "trigger", "cases", "replay"}};
    for (const ShownFinding& shown : findings.subspan(first, end - first)) {
      table.rows.push_back({std::string(name_of(shown.finding.verdict)), title_of(shown) + ": " + shown.finding.summary,
                            shown.trigger, std::to_string(shown.cases), shown.replay});
    }
    page.begin_fold(fmt::format("Findings {} to {}, in brief", first + 1, end));
    page.table(table);
    page.end_fold();
  }
}

void add_findings(HtmlPage& page, const CampaignReport& report, std::span<const ShownFinding> findings) {
  for (size_t index = 0; index < std::min(findings.size(), kMaxCards); ++index) {
    const ShownFinding& shown = findings[index];
    const bool is_open = !shown.known && shown.finding.verdict == Verdict::Fail && index < kMaxOpenCards;
    add_finding(page, shown, report.campaign.findings.at(shown.id).example, is_open);
  }
  add_briefly(page, findings, kMaxCards);
}

void add_known(HtmlPage& page, const CampaignReport& report, std::span<const ShownFinding> findings) {
  if (findings.empty()) return;
  page.heading("Known findings");
  page.begin_fold(counted(std::ssize(findings), "known cause") + " showed again");
  add_findings(page, report, findings);
  page.end_fold();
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
  page.begin_fold(counted(std::ssize(causes), "cause"));
  Table table{{"cause", "trigger", "note"}};
  for (const Cause* cause : causes) table.rows.push_back({cause->id, describe_triggers(*cause), cause->note});
  page.table(table);
  page.end_fold();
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
  const auto first_known = std::ranges::find(report.findings, true, &ShownFinding::known);
  if (first_known != report.findings.begin()) page.heading("New findings");
  add_findings(page, report, {report.findings.begin(), first_known});
  add_gaps(page, report);
  add_causes(page, "Fixed", report.campaign.fixed());
  add_known(page, report, {first_known, report.findings.end()});
  add_causes(page, "Known, and not tried", report.campaign.not_tried());
  add_coverage(page, report.campaign);
  return std::move(page).finish();
}

}  // namespace attest::reports
