#include "attest/fuzz/campaign/requirements.hpp"

#include <nlohmann/json.hpp>

#include "attest/fuzz/generator/space.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {

Requirements read_requirements(const JsonField& document) {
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

Json requirements_to_json(const Requirements& requirements) {
  Json json = {{"format", "attest-require"},
               {"version", 1},
               {"kernels", requirements.kernels},
               {"features", feature_names(requirements.features)},
               {"min_cases", requirements.min_cases}};
  if (requirements.device) json["device"] = *requirements.device;
  if (requirements.arch) json["arch"] = *requirements.arch;
  return json;
}

}  // namespace attest
