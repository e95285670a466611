#include "attest/fuzz/campaign/requirements.hpp"

#include <fmt/core.h>

#include "attest/reference/support/pattern.hpp"

namespace attest {

Requirements load_requirements(const std::filesystem::path& path) {
  const JsonField document = JsonField::load(path);
  document.format_version("attest-require", 1);
  document.allow_only({"format", "version", "device", "arch", "kernels", "features", "min_cases"});
  Requirements requirements;
  if (const auto device = document.find("device")) requirements.device = device->string();
  if (const auto arch = document.find("arch")) requirements.arch = arch->string();
  if (const auto kernels = document.find("kernels")) {
    // A bad pattern should stop the campaign before the night, not after it.
    for (const JsonField& pattern : kernels->items()) const Pattern compiled(pattern.string(), pattern.where());
    requirements.kernels = kernels->strings();
  }
  if (const auto features = document.find("features")) requirements.features = read_features(*features);
  if (const auto cases = document.find("min_cases")) requirements.min_cases = cases->integer(1, INT64_MAX);
  return requirements;
}

std::vector<std::string> unmet(const Requirements& requirements, const Campaign& campaign) {
  std::vector<std::string> sentences;
  if (campaign.missing_shards > 0)
    sentences.push_back(fmt::format("{} {} missing from the merge", campaign.missing_shards,
                                    campaign.missing_shards == 1 ? "shard is" : "shards are"));
  const auto need_same = [&](std::string_view what, const std::optional<std::string>& wanted, const std::string& used) {
    if (wanted.value_or(used) != used) sentences.push_back(fmt::format("the {} was {}, not {}", what, used, *wanted));
  };
  need_same("device", requirements.device, campaign.settings.target.device);
  need_same("architecture", requirements.arch, campaign.settings.target.arch);

  const auto need_cases = [&](const std::string& name, int64_t judged) {
    if (judged >= requirements.min_cases) return;
    sentences.push_back(fmt::format("{} has {} judged cases, not {}", name, judged, requirements.min_cases));
  };
  for (const std::string& expression : requirements.kernels) {
    const Pattern pattern(expression, "kernels");
    bool matched = false;
    for (const auto& [name, tally] : campaign.kernels) {
      if (!pattern.found_in(name)) continue;
      matched = true;
      need_cases("kernel " + name, tally.counts.judged());
    }
    if (!matched) sentences.push_back(fmt::format("no kernel of the campaign matches {}", expression));
  }
  for (const std::string& name : feature_names(requirements.features)) {
    need_cases("feature " + name, campaign.features.contains(name) ? campaign.features.at(name) : 0);
  }
  return sentences;
}

}  // namespace attest
