#include "attest/fuzz/triage/finding.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace attest {
namespace {

FaultKind undiagnosed(FaultKind kind) { return kind == FaultKind::WrongMask ? FaultKind::WrongValue : kind; }

std::string_view place_of(const Finding& finding) {
  if (finding.is_at_instruction()) return finding.landmark.mnemonic;
  // Where a wave was when it stopped or went astray depends on the case.
  return finding.site.starts_with("0x") ? "" : std::string_view(finding.site);
}

bool same_instruction(const Finding& a, const Finding& b) {
  return a.is_at_instruction() && a.landmark.mark == b.landmark.mark &&
         (a.kernel == b.kernel || (!a.hash.empty() && a.hash == b.hash));
}

bool is_about_output(const Finding& finding) {
  return nature_of(finding.kind) == Nature::Result || nature_of(finding.kind) == Nature::Leak;
}

bool spoils(const Finding& finding) {
  return finding.verdict == Verdict::Fail &&
         (nature_of(finding.kind) == Nature::Result || nature_of(finding.kind) == Nature::Stop);
}

// A wait's margin moves with every edit nearby, so it must halve. Wait states are few, and each one counts.
bool is_tighter(const Finding& finding, std::span<const Finding> earlier) {
  const auto old = std::ranges::find_if(earlier, [&](const Finding& each) { return same_fault(finding, each); });
  if (old == earlier.end() || old->verdict != Verdict::Hazard || !old->margin || !finding.margin) return false;
  if (finding.kind == FaultKind::WaitState) return *finding.margin < *old->margin;
  return finding.kind == FaultKind::MissingWait && 2 * *finding.margin < *old->margin;
}

Picture read_picture(const JsonField& field) {
  const bool is_mask = field.at("kind").string() == "mask";
  return {is_mask ? Picture::Kind::Mask : Picture::Kind::Errors, field.at("caption").string(),
          field.at("rows").strings()};
}

}  // namespace

std::string symptom_of(const Finding& finding) {
  std::string symptom(name_of(undiagnosed(finding.kind)));
  return place_of(finding).empty() ? symptom : symptom.append(":").append(place_of(finding));
}

bool same_fault(const Finding& a, const Finding& b) {
  if (undiagnosed(a.kind) != undiagnosed(b.kind)) return false;
  return a.is_at_instruction() || b.is_at_instruction() ? same_instruction(a, b) : place_of(a) == place_of(b);
}

bool is_among(const Finding& finding, std::span<const Finding> findings) {
  return std::ranges::any_of(findings, [&](const Finding& other) {
    if (other.verdict == finding.verdict) return same_fault(finding, other);
    return other.verdict == Verdict::Fail && (same_fault(finding, other) || same_instruction(finding, other));
  });
}

bool is_obscured(const Finding& finding, std::span<const Finding> findings) {
  return std::ranges::any_of(findings, [&](const Finding& other) {
    if (!spoils(other)) return false;
    return nature_of(other.kind) == Nature::Stop || (is_about_output(finding) && other.site == finding.site);
  });
}

bool is_harmful(const Finding& finding) {
  return spoils(finding) || (finding.verdict == Verdict::Fail && nature_of(finding.kind) == Nature::Access);
}

FindingChanges compare_findings(std::span<const Finding> earlier, std::span<const Finding> later) {
  FindingChanges changes;
  for (const Finding& finding : later) {
    const bool is_old = (is_among(finding, earlier) && !is_tighter(finding, earlier)) || is_obscured(finding, earlier);
    (is_old ? changes.kept : changes.added).push_back(finding);
    changes.obscured = changes.obscured || is_obscured(finding, earlier);
  }
  for (const Finding& finding : earlier) {
    const bool stop_became_wrong = nature_of(finding.kind) == Nature::Stop && changes.obscured;
    if (!is_among(finding, later) && !is_obscured(finding, later) && !stop_became_wrong)
      changes.gone.push_back(finding);
  }
  return changes;
}

Verdict read_verdict(const JsonField& field) {
  const auto verdict = verdict_named(field.string());
  if (!verdict) field.fail("\"" + field.string() + "\" is not a verdict");
  return *verdict;
}

Finding read_finding(const JsonField& field) {
  const auto kind = fault_kind_named(field.at("kind").string());
  if (!kind) field.at("kind").fail("\"" + field.at("kind").string() + "\" is not a kind of finding");
  Finding finding{read_verdict(field.at("verdict")), *kind, field.at("kernel").string(), field.at("site").string(),
                  field.at("summary").string()};
  if (const auto detail = field.find("detail")) finding.detail = detail->string();
  if (const auto hash = field.find("hash")) finding.hash = hash->string();
  if (const auto margin = field.find("margin")) finding.margin = margin->integer();
  if (const auto source = field.find("source")) finding.source = source->string();
  if (const auto landmark = field.find("landmark")) {
    finding.landmark = {landmark->at("mnemonic").string(), landmark->at("outline").string(),
                        landmark->at("mark").string()};
  }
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
               {"detail", finding.detail},
               {"hash", finding.hash}};
  if (finding.margin) json["margin"] = *finding.margin;
  if (!finding.source.empty()) json["source"] = finding.source;
  if (const Landmark& landmark = finding.landmark; finding.is_at_instruction()) {
    json["landmark"] = {{"mnemonic", landmark.mnemonic}, {"outline", landmark.outline}, {"mark", landmark.mark}};
  }
  for (const Picture& picture : finding.pictures) {
    const char* kind = picture.kind == Picture::Kind::Mask ? "mask" : "errors";
    json["pictures"].push_back({{"kind", kind}, {"caption", picture.caption}, {"rows", picture.rows}});
  }
  return json;
}

}  // namespace attest
