#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/names.hpp"

#include <nlohmann/json.hpp>

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-campaign";
constexpr int kVersion = 3;
constexpr auto kStatuses = std::to_array<std::string_view>({"not-tried", "shows", "passes"});

int64_t read_count(const JsonField& field) { return field.integer(0, int64_t{1} << 53); }

Counts read_counts(const JsonField& field) {
  Counts counts;
  for (const Verdict verdict : kVerdicts) counts[verdict] = read_count(field.at(name_of(verdict)));
  if (const auto vacuous = field.find("vacuous")) counts.vacuous = read_count(*vacuous);
  return counts;
}

// Names that come from an engine can be more than an object may have keys, so version 3 lists them.
std::vector<std::pair<std::string, JsonField>> named_items(const JsonField& field) {
  if (field.is_object()) return field.members();
  std::vector<std::pair<std::string, JsonField>> items;
  for (const JsonField& item : field.items()) items.emplace_back(item.at("name").string(), item);
  return items;
}

ReasonTally read_reason(const JsonField& field) {
  return {read_count(field.at("cases")), read_count(field.at("first_case")), field.at("example").string()};
}

Json reasons_to_json(const std::map<std::string, ReasonTally>& reasons) {
  Json json = Json::array();
  for (const auto& [key, tally] : reasons) {
    json.push_back(
        {{"name", key}, {"cases", tally.cases}, {"first_case", tally.first_case}, {"example", tally.example}});
  }
  return json;
}

KernelTally read_kernel(const JsonField& field) {
  KernelTally tally{read_counts(field.at("counts")), field.at("worst_ratio").number(),
                    read_coverage(field.at("coverage"))};
  if (const auto build = field.find("build")) {
    tally.build = {build->at("hash").string(), read_count(build->at("first_case")), {}, build->at("varies").boolean()};
    if (const auto parent = build->find("parent")) tally.build->parent = read_genes(*parent);
  }
  return tally;
}

Json kernel_to_json(const std::string& name, const KernelTally& tally) {
  Json json = {{"name", name},
               {"counts", counts_to_json(tally.counts)},
               {"worst_ratio", json_number(tally.worst_ratio)},
               {"coverage", coverage_to_text(tally.coverage)}};
  json["counts"]["vacuous"] = tally.counts.vacuous;
  if (const auto& build = tally.build) {
    json["build"] = {{"hash", build->hash}, {"first_case", build->first_case}, {"varies", build->varies}};
    if (build->parent) json["build"]["parent"] = genes_to_json(*build->parent);
  }
  return json;
}

// As one string, a case counts as one value towards the limits on a file.
JsonField unpacked(const JsonField& field) { return JsonField::parse(field.string(), field.where()); }

FindingGroup read_group(const JsonField& field) {
  return {.id = read_id(field.at("id")),
          .finding = read_finding(field),
          .first_case = field.at("first_case").integer(-1, INT64_MAX),
          .cases = read_count(field.at("cases")),
          .known = field.at("known").boolean()};
}

Json group_to_json(const FindingGroup& group) {
  Json json = {{"id", group.id}, {"known", group.known}};
  json.update(finding_to_json(group.finding));
  json["first_case"] = group.first_case;
  json["cases"] = group.cases;
  json["needs_shrinking"] = group.needs_shrinking;
  json["traits"] = traits_to_json(group.traits);
  json["example"] = compact_json(case_to_json(group.example));
  if (group.stated) json["stated"] = compact_json(cause_to_json(*group.stated));
  return json;
}

void read_causes(const JsonField& document, Campaign& campaign) {
  for (const JsonField& field : document.at("findings").items()) {
    FindingGroup group = read_group(field);
    group.needs_shrinking = field.at("needs_shrinking").boolean();
    group.traits = read_traits(field.at("traits"));
    group.example = read_case(unpacked(field.at("example")));
    if (const auto stated = field.find("stated")) group.stated = read_cause(unpacked(*stated));
    campaign.findings.emplace(std::string(group.id), std::move(group));
  }
  const auto known = document.find("known");
  if (!known) return;
  campaign.known.emplace();
  for (const JsonField& field : known->items()) {
    const auto status = enum_named<Replay::Status>(kStatuses, field.at("example").string());
    if (!status) field.at("example").fail("not the status of an example");
    campaign.known->push_back({read_cause(unpacked(field.at("cause"))), *status});
  }
}

// Versions 1 and 2 had a finding for each kernel, which becomes a cause of its own.
void read_older_findings(const JsonField& document, const CampaignFolder& folder, Campaign& campaign) {
  std::vector<KnownCause> known;
  for (const JsonField& field : document.at("findings").items()) {
    FindingGroup group = read_group(field);
    group.example = read_case(JsonField::load(folder.finding_path(group.id)));
    // Two findings could have one id, and then one file.
    while (campaign.findings.contains(group.id)) group.id += "-again";
    Cause cause = read_older_finding(field, group.example);
    cause.id = group.id;
    if (group.known) known.push_back({cause, Replay::Status::Shows});
    if (!group.known) group.stated = std::move(cause);
    campaign.findings.emplace(std::string(group.id), std::move(group));
  }
  for (const JsonField& field : document.at("fixed").items()) {
    known.push_back({read_older_finding(field, std::nullopt), Replay::Status::Passes});
    known.back().cause.fixed = true;
  }
  if (!known.empty()) campaign.known = std::move(known);
  // They wrote known.json last.
  if (!std::filesystem::exists(folder.known_path())) campaign.unfinished = kStoppedEarly;
}

}  // namespace

std::string describe_difference(const CampaignSettings& was, const CampaignSettings& now) {
  const Json earlier = settings_to_json(was);
  const Json later = settings_to_json(now);
  for (const auto& [key, value] : earlier.items()) {
    if (later.at(key) != value) return key + " " + compact_json(value);
  }
  return "";
}

std::vector<bool> read_coverage(const JsonField& field) {
  std::vector<bool> coverage;
  for (const char mark : field.string()) coverage.push_back(mark == '1');
  return coverage;
}

std::string coverage_to_text(const std::vector<bool>& coverage) {
  std::string text;
  for (const bool ran : coverage) text += ran ? '1' : '0';
  return text;
}

Seconds read_seconds(const JsonField& field) {
  return {field.at("inputs").number(), field.at("engine").number(), field.at("oracle").number(),
          field.at("judge").number()};
}

Json seconds_to_json(const Seconds& seconds) {
  return {{"inputs", seconds.inputs}, {"engine", seconds.engine}, {"oracle", seconds.oracle}, {"judge", seconds.judge}};
}

Json counts_to_json(const Counts& counts) {
  Json json;
  for (const Verdict verdict : kVerdicts) json[std::string(name_of(verdict))] = counts[verdict];
  return json;
}

CampaignSettings read_settings(const JsonField& field) {
  CampaignSettings settings;
  settings.target = {field.at("engine").string(), field.at("arch").string(), field.at("device").string()};
  if (const auto oracle = field.find("oracle")) settings.target.oracle = oracle->string();
  if (const auto mfma = field.find("mfma")) {
    const std::optional<bool> exact = mfma_named(mfma->string());
    if (!exact) mfma->fail("neither fast nor exact");
    settings.target.exact_mfma = *exact;
  }
  settings.generator.seed = field.at("seed").unsigned_integer();
  settings.generator.kernel_pattern = field.at("kernel").string();
  for (const auto& [name, value] : field.at("options").members()) settings.generator.options[name] = value.string();
  settings.generator.space = read_space(field.at("space"));
  settings.guidance = field.at("guidance").boolean();
  settings.invalid_graphs = field.at("invalid_graphs").boolean();
  return settings;
}

Json settings_to_json(const CampaignSettings& settings) {
  return {{"engine", settings.target.engine},
          {"arch", settings.target.arch},
          {"device", settings.target.device},
          {"oracle", settings.target.oracle},
          {"mfma", mfma_name(settings.target.exact_mfma)},
          {"seed", settings.generator.seed},
          {"kernel", settings.generator.kernel_pattern},
          {"options", settings.generator.options},
          {"space", space_to_json(settings.generator.space)},
          {"guidance", settings.guidance},
          {"invalid_graphs", settings.invalid_graphs}};
}

Campaign read_campaign(const JsonField& document, const CampaignFolder& folder) {
  const int version = document.format_version(kFormat, kVersion);
  Campaign campaign;
  campaign.settings = read_settings(document.at("settings"));
  campaign.shard.count = document.at("shard").at("count").integer(1, INT32_MAX);
  campaign.shard.index = document.at("shard").at("index").integer(0, campaign.shard.count - 1);
  campaign.next_case = read_count(document.at("next_case"));
  campaign.merged = document.at("merged").boolean();
  campaign.missing_shards = read_count(document.at("missing_shards"));
  campaign.counts = read_counts(document.at("counts"));
  campaign.long_cases = read_count(document.at("long_cases"));
  campaign.seconds = read_seconds(document.at("seconds"));
  campaign.wall_seconds = document.at("seconds").at("wall").number();
  campaign.is_older = version < 3;
  if (campaign.is_older) {
    read_older_findings(document, folder, campaign);
  } else {
    read_causes(document, campaign);
    campaign.unfinished = document.at("unfinished").string();
    campaign.requirements = read_requirements(document.at("requirements"));
    campaign.library = document.at("library").string();
    campaign.computes_outputs = document.at("computes_outputs").boolean();
    campaign.sampled_cases = read_count(document.at("sampled_cases"));
    for (const auto& [key, count] : document.at("redrawn").members()) campaign.redrawn[key] = read_count(count);
  }
  for (const auto& [name, tally] : named_items(document.at("kernels"))) campaign.kernels[name] = read_kernel(tally);
  for (const auto& [name, reason] : document.at("left_out").members()) campaign.left_out[name] = reason.string();
  for (const auto& [name, count] : document.at("features").members()) campaign.features[name] = read_count(count);
  for (const auto& [key, tally] : named_items(document.at("declines"))) campaign.declines[key] = read_reason(tally);
  for (const auto& [id, tally] : named_items(document.at("unjudged"))) {
    campaign.unjudged[read_id(JsonField::adopt(id, tally.where()))] = read_reason(tally);
  }
  const std::vector<JsonField> tenths = document.at("closeness").items();
  if (tenths.size() != campaign.closeness.size()) document.at("closeness").fail("expected 10 counts");
  for (size_t tenth = 0; tenth < tenths.size(); ++tenth) campaign.closeness[tenth] = read_count(tenths[tenth]);
  return campaign;
}

Json campaign_to_json(const Campaign& campaign) {
  Json json = {{"format", kFormat}, {"version", kVersion}, {"settings", settings_to_json(campaign.settings)}};
  json["shard"] = {{"index", campaign.shard.index}, {"count", campaign.shard.count}};
  json["next_case"] = campaign.next_case;
  json["merged"] = campaign.merged;
  json["missing_shards"] = campaign.missing_shards;
  json["unfinished"] = campaign.unfinished;
  json["requirements"] = requirements_to_json(campaign.requirements);
  json["library"] = campaign.library;
  json["computes_outputs"] = campaign.computes_outputs;
  json["counts"] = counts_to_json(campaign.counts);
  json["counts"]["vacuous"] = campaign.counts.vacuous;
  json["sampled_cases"] = campaign.sampled_cases;
  json["long_cases"] = campaign.long_cases;
  json["seconds"] = seconds_to_json(campaign.seconds);
  json["seconds"]["wall"] = campaign.wall_seconds;
  json["findings"] = json["kernels"] = Json::array();
  for (const auto& [id, group] : campaign.findings) json["findings"].push_back(group_to_json(group));
  for (const auto& [name, tally] : campaign.kernels) json["kernels"].push_back(kernel_to_json(name, tally));
  if (campaign.known) json["known"] = Json::array();
  for (const KnownCause& known : campaign.known.value_or(std::vector<KnownCause>())) {
    json["known"].push_back({{"example", kStatuses.at(static_cast<size_t>(known.example))},
                             {"cause", compact_json(cause_to_json(known.cause))}});
  }
  json["left_out"] = campaign.left_out;
  json["features"] = campaign.features;
  json["declines"] = reasons_to_json(campaign.declines);
  json["redrawn"] = campaign.redrawn;
  json["unjudged"] = reasons_to_json(campaign.unjudged);
  json["closeness"] = campaign.closeness;
  return json;
}

}  // namespace attest
