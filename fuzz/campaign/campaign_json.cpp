#include "attest/fuzz/campaign/campaign_json.hpp"

#include <nlohmann/json.hpp>

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-campaign";
constexpr int kVersion = 2;  // version 1 has no journal

int64_t read_count(const JsonField& field) { return field.integer(0, int64_t{1} << 53); }

Counts read_counts(const JsonField& field) {
  Counts counts;
  for (const Verdict verdict : kVerdicts) counts[verdict] = read_count(field.at(name_of(verdict)));
  return counts;
}

// An id becomes a file name.
std::string checked_id(const std::string& id, const JsonField& field) {
  if (id.empty() || id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    field.fail("an id has only lower-case letters, digits and dashes");
  }
  return id;
}

CauseTally read_cause(const JsonField& field) {
  return {read_count(field.at("cases")), read_count(field.at("first_case")), field.at("example").string()};
}

Json causes_to_json(const std::map<std::string, CauseTally>& causes) {
  Json json = Json::object();
  for (const auto& [key, cause] : causes) {
    json[key] = {{"cases", cause.cases}, {"first_case", cause.first_case}, {"example", cause.example}};
  }
  return json;
}

Picture read_picture(const JsonField& field) {
  const bool is_mask = field.at("kind").string() == "mask";
  return {is_mask ? Picture::Kind::Mask : Picture::Kind::Errors, field.at("caption").string(),
          field.at("rows").strings()};
}

Json groups_to_json(const std::vector<FindingGroup>& groups) {
  Json json = Json::array();
  for (const FindingGroup& group : groups) json.push_back(group_to_json(group));
  return json;
}

}  // namespace

// A file of known findings leaves out what holds for one run only.
FindingGroup read_group(const JsonField& field) {
  FindingGroup group{.id = checked_id(field.at("id").string(), field.at("id")),
                     .finding = read_finding(field),
                     .shape = field.at("shape").string(),
                     .needs = read_traits(field.at("needs"))};
  if (const auto note = field.find("note")) group.note = note->string();
  if (const auto cases = field.find("cases")) {
    group.cases = read_count(*cases);
    group.first_case = read_count(field.at("first_case"));
    group.first_traits = read_traits(field.at("first_traits"));
    group.known = field.at("known").boolean();
  }
  return group;
}

Json group_to_json(const FindingGroup& group) {
  Json json = {{"id", group.id}, {"known", group.known}, {"note", group.note}};
  json.update(finding_to_json(group.finding));
  json["shape"] = group.shape;
  json["needs"] = group.needs;
  json["first_case"] = group.first_case;
  json["first_traits"] = group.first_traits;
  json["cases"] = group.cases;
  return json;
}

std::string describe_difference(const CampaignSettings& was, const CampaignSettings& now) {
  const Json earlier = settings_to_json(was);
  const Json later = settings_to_json(now);
  for (const auto& [key, value] : earlier.items()) {
    if (later.at(key) != value) return key + " " + compact_json(value);
  }
  return "";
}

Verdict read_verdict(const JsonField& field) {
  const auto verdict = verdict_named(field.string());
  if (!verdict) field.fail("\"" + field.string() + "\" is not a verdict");
  return *verdict;
}

Traits read_traits(const JsonField& field) {
  const std::vector<std::string> names = field.strings();
  return {names.begin(), names.end()};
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

Finding read_finding(const JsonField& field) {
  const auto kind = fault_kind_named(field.at("kind").string());
  if (!kind) field.at("kind").fail("\"" + field.at("kind").string() + "\" is not a kind of finding");
  Finding finding{read_verdict(field.at("verdict")), *kind, field.at("kernel").string(), field.at("site").string(),
                  field.at("summary").string()};
  if (const auto detail = field.find("detail")) finding.detail = detail->string();
  if (const auto pictures = field.find("pictures")) {
    for (const JsonField& picture : pictures->items()) finding.pictures.push_back(read_picture(picture));
  }
  return finding;
}

Json finding_to_json(const Finding& finding) {
  Json json = {{"verdict", name_of(finding.verdict)},
               {"kind", name_of(finding.kind)},
               {"kernel", finding.kernel},
               {"site", finding.site},
               {"summary", finding.summary},
               {"detail", finding.detail}};
  for (const Picture& picture : finding.pictures) {
    const char* kind = picture.kind == Picture::Kind::Mask ? "mask" : "errors";
    json["pictures"].push_back({{"kind", kind}, {"caption", picture.caption}, {"rows", picture.rows}});
  }
  return json;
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
  settings.generator.seed = field.at("seed").unsigned_integer();
  settings.generator.kernel_pattern = field.at("kernel").string();
  for (const auto& [name, value] : field.at("options").members()) settings.generator.options[name] = value.string();
  settings.generator.space = read_space(field.at("space"));
  settings.guidance = field.at("guidance").boolean();
  settings.invalid_graphs = field.at("invalid_graphs").boolean();
  return settings;
}

Json settings_to_json(const CampaignSettings& settings) {
  return {{"engine", settings.target.engine},      {"arch", settings.target.arch},
          {"device", settings.target.device},      {"oracle", settings.target.oracle},
          {"seed", settings.generator.seed},       {"kernel", settings.generator.kernel_pattern},
          {"options", settings.generator.options}, {"space", space_to_json(settings.generator.space)},
          {"guidance", settings.guidance},         {"invalid_graphs", settings.invalid_graphs}};
}

Campaign read_campaign(const JsonField& document) {
  document.format_version(kFormat, kVersion);
  Campaign campaign;
  campaign.settings = read_settings(document.at("settings"));
  campaign.shard.count = document.at("shard").at("count").integer(1, INT32_MAX);
  campaign.shard.index = document.at("shard").at("index").integer(0, campaign.shard.count - 1);
  campaign.next_case = read_count(document.at("next_case"));
  campaign.merged = document.at("merged").boolean();
  campaign.missing_shards = read_count(document.at("missing_shards"));
  if (const auto journal = document.find("journal")) {
    campaign.journal = {read_count(journal->at("bytes")), journal->at("traits").strings()};
  }
  campaign.counts = read_counts(document.at("counts"));
  campaign.long_cases = read_count(document.at("long_cases"));
  campaign.seconds = read_seconds(document.at("seconds"));
  campaign.wall_seconds = document.at("seconds").at("wall").number();
  for (const JsonField& group : document.at("findings").items()) campaign.findings.push_back(read_group(group));
  for (const auto& [name, tally] : document.at("kernels").members()) {
    campaign.kernels[name] = {read_counts(tally.at("counts")), tally.at("worst_ratio").number(),
                              read_coverage(tally.at("coverage"))};
  }
  for (const JsonField& group : document.at("fixed").items()) campaign.fixed.push_back(read_group(group));
  for (const auto& [name, reason] : document.at("left_out").members()) campaign.left_out[name] = reason.string();
  for (const auto& [name, count] : document.at("features").members()) campaign.features[name] = read_count(count);
  for (const auto& [key, cause] : document.at("declines").members()) campaign.declines[key] = read_cause(cause);
  for (const auto& [id, cause] : document.at("unjudged").members())
    campaign.unjudged[checked_id(id, cause)] = read_cause(cause);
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
  if (const auto& journal = campaign.journal)
    json["journal"] = {{"bytes", journal->bytes}, {"traits", journal->traits}};
  json["counts"] = counts_to_json(campaign.counts);
  json["long_cases"] = campaign.long_cases;
  json["seconds"] = seconds_to_json(campaign.seconds);
  json["seconds"]["wall"] = campaign.wall_seconds;
  json["findings"] = groups_to_json(campaign.findings);
  json["fixed"] = groups_to_json(campaign.fixed);
  json["kernels"] = Json::object();
  for (const auto& [name, tally] : campaign.kernels) {
    json["kernels"][name] = {{"counts", counts_to_json(tally.counts)},
                             {"worst_ratio", json_number(tally.worst_ratio)},
                             {"coverage", coverage_to_text(tally.coverage)}};
  }
  json["left_out"] = campaign.left_out;
  json["features"] = campaign.features;
  json["declines"] = causes_to_json(campaign.declines);
  json["unjudged"] = causes_to_json(campaign.unjudged);
  json["closeness"] = campaign.closeness;
  return json;
}

}  // namespace attest
