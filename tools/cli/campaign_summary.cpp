#include "campaign_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/runner/reproducer.hpp"
#include "results.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

using reports::CampaignReport;

using reports::ShownFinding;

Results results_of(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  return {reports::venue_of(campaign), campaign.counts, campaign.seconds, campaign.wall_seconds, report.findings};
}

std::vector<std::string> ids_of(const std::vector<const Cause*>& causes) {
  std::vector<std::string> ids;
  ids.reserve(causes.size());
  for (const Cause* cause : causes) ids.push_back(cause->id);
  return ids;
}

std::string as_json(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  Json json = results_to_json(results_of(report));
  json["counts"]["vacuous"] = campaign.counts.vacuous;
  json["sampled"] = campaign.sampled_cases;
  json["redrawn"] = campaign.redrawn;
  json["fixed"] = ids_of(campaign.fixed());
  json["not_tried"] = ids_of(campaign.not_tried());
  json["unmet"] = report.unmet;
  return pretty_json(json);
}

std::string line_of(std::string_view label, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("{}: {}\n", label, one_line(fmt::format("{}", fmt::join(items, ", "))));
}

std::string as_text(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  std::string text;
  std::vector<std::string> known;
  for (const ShownFinding& shown : report.findings) {
    if (shown.known) known.push_back(fmt::format("{} {}", shown.id, shown.cases));
    if (!shown.known) text += describe(shown) + '\n';
  }
  size_t position = 0;
  for (const auto& [id, tally] : campaign.unjudged) {
    text += fmt::format("unjudged ({} cases): {}\n  case: {}\n\n", tally.cases, one_line(tally.example),
                        one_line(report.unjudged_paths.at(position++)));
  }
  text += line_of("known", known) + line_of("not tried", ids_of(campaign.not_tried()));
  for (const Cause* cause : campaign.fixed()) text += line_of("fixed", {reports::describe(*cause)});
  for (const std::string& sentence : report.unmet) text += line_of("not done", {sentence});
  std::vector<std::string> declined;
  std::vector<std::string> redrawn;
  declined.reserve(campaign.declines.size());
  redrawn.reserve(campaign.redrawn.size());
  for (const auto& [cause, tally] : campaign.declines) declined.push_back(fmt::format("{} {}", cause, tally.cases));
  for (const auto& [cause, graphs] : campaign.redrawn) redrawn.push_back(fmt::format("{} {}", cause, graphs));
  text += line_of("declined", declined) + line_of("declined, and drawn again", redrawn);
  return fmt::format("{}{}\n{}{}\n", text, reports::describe_reach(campaign), closing_line(results_of(report)),
                     reports::headline(report));
}

}  // namespace

CampaignReport report_of(Campaign campaign, const CampaignFolder& folder) {
  CampaignReport report{.folder = folder.path().string(), .unmet = unmet(campaign)};
  std::map<std::tuple<bool, Verdict, int64_t, std::string>, ShownFinding> ranked;
  for (const Cause& cause : campaign.causes()) {
    const auto found = campaign.findings.find(cause.id);
    if (found == campaign.findings.end()) continue;
    const FindingGroup& group = found->second;
    const std::filesystem::path path = folder.finding_path(group.id);
    const std::filesystem::path script = reproducer_path(path);
    // Only a user's own function can be host code for which no script could be written.
    const Replay replay{std::filesystem::exists(script) ? script.string() : "",
                        campaign.settings.target.engine.starts_with("python:")};
    ShownFinding shown = show(group.finding, path.string(), group.example, reports::venue_of(campaign), replay);
    shown.cases = group.cases;
    shown.id = group.id;
    shown.known = group.known;
    shown.note = cause.note;
    shown.trigger = describe_triggers(cause);
    shown.kernels.assign(group.traits.kernels.begin(), group.traits.kernels.end());
    shown.symptoms.assign(group.traits.symptoms.begin(), group.traits.symptoms.end());
    shown.instructions = cause.marks.size();
    if (group.needs_shrinking) shown.shape += " (not shrunk in time; attest shrink does it)";
    ranked[{group.known, group.finding.verdict, group.first_case, group.id}] = std::move(shown);
  }
  for (auto& [rank, shown] : ranked) report.findings.push_back(std::move(shown));
  for (const auto& [id, tally] : campaign.unjudged) report.unjudged_paths.push_back(folder.unjudged_path(id).string());
  report.campaign = std::move(campaign);
  return report;
}

void GateFlags::declare(Command& command) {
  command.option("--require", require, "A file that names what must have been judged, else exit 3");
  command.flag("--strict", strict, "Exit 1 on a new hazard too, as with known causes");
  command.flag("--json", json, "Print one JSON object");
}

std::optional<Requirements> GateFlags::requirements() const {
  return require.empty() ? std::nullopt : std::optional(read_requirements(JsonField::load(require)));
}

Exit GateFlags::status(const CampaignReport& report) const {
  return status_of(results_of(report), strict || report.campaign.known, report.unmet.empty());
}

Exit GateFlags::conclude(const CampaignReport& report) const {
  fmt::print("{}", json ? as_json(report) : as_text(report));
  return status(report);
}

}  // namespace attest::cli
