#include "attest/fuzz/triage/known.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-known";
constexpr int kVersion = 1;

// The site is not compared, since addresses move when a kernel is rebuilt.
const Finding* find_again(const Finding& known, const Outcome& outcome) {
  const auto found = std::find_if(outcome.findings.begin(), outcome.findings.end(), [&](const Finding& now) {
    return now.verdict == known.verdict && now.kind == known.kind && now.kernel == known.kernel;
  });
  return found != outcome.findings.end() ? &*found : nullptr;
}

Outcome replay(const KnownFinding& known, Runner& runner) {
  const FaultKind kind = known.group.finding.kind;
  if (kind == FaultKind::AcceptedInvalid) return runner.expect_rejection(known.spec);
  Scrutiny scrutiny = Scrutiny::full();
  if (kind != FaultKind::Nondeterministic) scrutiny.schedules.clear();
  return runner.run(known.spec, scrutiny);
}

// A case can also stop failing because it is declined, or goes to another kernel. That fixes nothing.
bool clears(const Finding& known, const Outcome& outcome) {
  const bool ran_kernel = std::count(outcome.kernels.begin(), outcome.kernels.end(), known.kernel) > 0;
  const bool is_clean =
      outcome.verdict == Verdict::Pass || (outcome.verdict == Verdict::Hazard && known.verdict == Verdict::Fail);
  return is_clean && (ran_kernel || known.kind == FaultKind::AcceptedInvalid);
}

}  // namespace

std::vector<KnownFinding> load_known(const std::filesystem::path& path) {
  const JsonField document = JsonField::load(path);
  document.format_version(kFormat, kVersion);
  std::vector<KnownFinding> known;
  for (const JsonField& entry : document.at("findings").items())
    known.push_back({read_group(entry), read_case(entry.at("case"))});
  return known;
}

void save_known(const Campaign& campaign, const CampaignFolder& folder) {
  Json json = {{"format", kFormat}, {"version", kVersion}, {"findings", Json::array()}};
  for (const FindingGroup& group : campaign.findings) {
    Json& entry = json["findings"].emplace_back(group_to_json(group));
    for (const char* of_this_run : {"known", "cases", "first_case", "first_traits", "detail", "pictures"})
      entry.erase(of_this_run);
    entry["case"] = JsonField::load(folder.finding_path(group.id)).raw();
  }
  write_file(folder.known_path(), pretty_json(json));
}

void replay_known(const std::vector<KnownFinding>& known, Runner& runner, Campaign& campaign,
                  const CampaignFolder& folder) {
  for (const KnownFinding& entry : known) {
    FindingGroup group = entry.group;
    const auto has_id = [&](const FindingGroup& other) { return other.id == group.id; };
    if (!campaign.kernels.contains(group.finding.kernel) ||
        std::any_of(campaign.findings.begin(), campaign.findings.end(), has_id))
      continue;

    const Outcome outcome = replay(entry, runner);
    group.known = true;
    group.cases = 0;
    if (const Finding* again = find_again(group.finding, outcome)) {
      group.finding = *again;
      save_case(folder.finding_path(group.id), entry.spec);
      campaign.findings.push_back(std::move(group));
    } else if (clears(group.finding, outcome)) {
      campaign.fixed.push_back(std::move(group));
    }
  }
}

}  // namespace attest
