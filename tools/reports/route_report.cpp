#include "route_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attest/reference/shape_text.hpp"
#include "escape.hpp"
#include "html.hpp"
#include "junit.hpp"

namespace attest::reports {
namespace {

using routing::Group;
using routing::InconsistentGroup;

constexpr size_t kRoutesShown = 3;
constexpr size_t kFactBytes = 400;
// GitHub refuses a comment above 65,536 characters. Each section stops at its own mark.
constexpr size_t kTableEnd = 15'000;
constexpr size_t kDetailsEnd = 48'000;
constexpr size_t kListsEnd = 62'000;

std::string counts_line(const RouteReport& report) {
  const routing::Diff& diff = report.diff;
  std::vector<std::string> parts;
  for (const auto& [name, count] : diff.counts()) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, name));
  }
  std::string line = fmt::format("{}, of which head serves {}: {}.", counted(diff.requests, "request"), diff.served,
                                 fmt::join(parts, ", "));
  if (diff.invalid > 0) line += fmt::format(" {} that break the contract were left out.", diff.invalid);
  return line;
}

std::string device_line(const RouteReport& report) {
  if (report.diff.runs == 0) return "Nothing was run.";
  return fmt::format("Evidence: {} on the device {}{}{}.", counted(report.diff.runs, "run"), report.device,
                     report.device == "cpu" ? " (attest's executor, not a GPU)" : "",
                     report.exact_mfma ? ", with exact MFMA" : "");
}

std::vector<std::string> remarks_of(const RouteReport& report) {
  std::vector<std::string> remarks;
  remarks.reserve(report.diff.undone.size() + report.diff.notes.size());
  for (const std::string& sentence : report.diff.undone) remarks.push_back("not judged: " + sentence);
  for (const std::string& sentence : report.diff.notes) remarks.push_back("note: " + sentence);
  return remarks;
}

std::string verdict_of(const Group& group) {
  return fmt::format("{}{}", name_of(group.ruling), group.approved ? ", approved" : "");
}

std::string facts_text(const RouteReport& report, size_t index, std::string_view indent) {
  std::string text;
  for (const auto& [name, value] : facts_of(report, index))
    text += fmt::format("{}{}: {}\n", indent, name, one_line(value));
  return text;
}

std::string code(std::string_view text) { return markdown_code(clipped(text, kFactBytes)); }

// Appends items until the text would pass `end`, and says how many are left.
void append_section(std::string& text, std::string_view heading, const std::vector<std::string>& items, size_t end) {
  if (items.empty()) return;
  text += heading;
  size_t shown = 0;
  for (; shown < items.size() && text.size() + items[shown].size() <= end; ++shown) text += items[shown];
  if (shown < items.size()) text += fmt::format("\n{} more are in `report.json`.\n", items.size() - shown);
}

std::string markdown_details(const RouteReport& report, size_t index) {
  const Group& group = report.diff.groups[index];
  std::string text = fmt::format("\n<details{}><summary>{}. {}</summary>\n\n", group.blocks ? " open" : "", index + 1,
                                 verdict_of(group));
  for (const auto& [name, value] : facts_of(report, index)) {
    text += fmt::format("- {}: {}\n", name, name == "replay" ? markdown_code(value) : code(value));
  }
  return text + "\n</details>\n";
}

}  // namespace

std::string headline(const RouteReport& report) {
  const std::vector<Group>& groups = report.diff.groups;
  const auto blocking = std::count_if(groups.begin(), groups.end(), [](const Group& group) { return group.blocks; });
  if (report.diff.blocked()) return fmt::format("Routing: blocked by {} of changes", counted(blocking, "group"));
  if (report.diff.is_incomplete()) return "Routing: not everything was judged";
  if (groups.empty()) return "Routing: no changes";
  return fmt::format("Routing: {} of changes, and none blocks", counted(std::ssize(groups), "group"));
}

std::string title_of(const Group& group) {
  return fmt::format("{}{}", name_of(group.change), group.topic.empty() ? "" : fmt::format(" ({})", group.topic));
}

std::string size_of(const Group& group) {
  return group.requests > 0 ? counted(group.requests, "request") : "no request of the space";
}

Facts facts_of(const RouteReport& report, size_t index) {
  const Group& group = report.diff.groups[index];
  Facts facts;
  for (size_t shown = 0; shown < std::min(group.routes.size(), kRoutesShown); ++shown) {
    const routing::RoutePair& pair = group.routes[shown];
    const std::string routes = pair.base == pair.head ? pair.base : fmt::format("{}, now {}", pair.base, pair.head);
    facts.emplace_back("route", fmt::format("{} ({})", routes, pair.requests));
  }
  if (group.routes.size() > kRoutesShown) {
    facts.emplace_back("route", fmt::format("and {} more", group.routes.size() - kRoutesShown));
  }
  if (!group.example.empty()) facts.emplace_back("example", group.example);
  if (const auto& witness = group.witness) {
    if (witness->spec) facts.emplace_back("witness", group.arch + " " + describe(resolve(*witness->spec)));
    for (const auto& [name, side] : {std::pair("base", &witness->base), {"head", &witness->head}}) {
      facts.emplace_back(name, side->summary);
      if (!side->source.empty()) facts.emplace_back(fmt::format("source in {}", name), side->source);
    }
  }
  if (const auto& evidence = group.evidence) {
    std::string text = counted(evidence->cases, "case") + " on both sides";
    if (evidence->changed_blocks > 0) {
      text += fmt::format(", which executed {} of {}", evidence->executed_blocks,
                          counted(evidence->changed_blocks, "changed block"));
    }
    facts.emplace_back("evidence", text);
    if (!evidence->shortfall.empty()) facts.emplace_back("needs", evidence->shortfall);
  }
  if (group.change == routing::Change::FileChanged)
    facts.emplace_back("why", "no request that attest can run shows this file");
  if (!report.witnesses[index].replay.empty()) facts.emplace_back("replay", report.witnesses[index].replay);
  if (!report.witnesses[index].script.empty()) facts.emplace_back("script", report.witnesses[index].script);
  if (group.approved) facts.emplace_back("approved", *group.approved);
  return facts;
}

std::string title_of(const InconsistentGroup& group) {
  const bool twin = group.kind == routing::Inconsistency::RefusedTwin;
  return fmt::format("{}head {}", group.is_new ? "new: " : "",
                     twin ? "declines these but serves twins that mean the same"
                          : "gives these the launch of requests that mean something else");
}

std::string route_text(const RouteReport& report) {
  std::string text;
  for (size_t index = 0; index < report.diff.groups.size(); ++index) {
    const Group& group = report.diff.groups[index];
    text += fmt::format("{}: {}: {}: {}\n{}\n", verdict_of(group), one_line(title_of(group)), one_line(group.phrase),
                        size_of(group), facts_text(report, index, "  "));
  }
  for (const InconsistentGroup& group : report.diff.inconsistencies) {
    text += fmt::format("{}: {}: {}\n  example: {}\n  and: {}\n\n", title_of(group), one_line(group.phrase),
                        counted(group.requests, "request"), one_line(group.request), one_line(group.other));
  }
  for (const routing::Approval& stale : report.diff.stale_approvals) {
    text += fmt::format("stale approval: {} covers nothing that would block: {}\n\n", one_line(stale.place),
                        one_line(stale.reason));
  }
  for (const std::string& remark : remarks_of(report)) text += one_line(remark) + '\n';
  return text + fmt::format("{}\n{}\n{}\n", counts_line(report), device_line(report), headline(report));
}

std::string route_markdown(const RouteReport& report) {
  const routing::Diff& diff = report.diff;
  std::string text = fmt::format("## {}\n\nBase {}, head {}, on {}.\n\n{}\n\n{}\n", headline(report), code(report.base),
                                 code(report.head), code(fmt::format("{}", fmt::join(diff.archs, ", "))),
                                 counts_line(report), code(device_line(report)));
  for (const std::string& remark : remarks_of(report)) text += fmt::format("\n{}\n", code(remark));
  std::vector<std::string> rows;
  std::vector<std::string> details;
  for (size_t index = 0; index < diff.groups.size(); ++index) {
    const Group& group = diff.groups[index];
    rows.push_back(fmt::format("| {0} | {1}{2}{1} | {3} | {4} | {5} |\n", index + 1, group.blocks ? "**" : "",
                               verdict_of(group), code(title_of(group)), code(group.phrase), group.requests));
    details.push_back(markdown_details(report, index));
  }
  append_section(text, "\n| | verdict | change | where | requests |\n|--:|---|---|---|--:|\n", rows, kTableEnd);
  append_section(text, "\n### Evidence\n", details, kDetailsEnd);

  std::vector<std::string> stale;
  stale.reserve(diff.stale_approvals.size());
  for (const auto& each : diff.stale_approvals)
    stale.push_back(fmt::format("- {}: {}\n", code(each.place), code(each.reason)));
  append_section(text, "\n### Stale approvals\n\n", stale, kListsEnd);
  std::vector<std::string> twins;
  twins.reserve(diff.inconsistencies.size());
  for (const InconsistentGroup& group : diff.inconsistencies) {
    twins.push_back(fmt::format("- {}: {}, {}\n  - {}\n  - {}\n", title_of(group), code(group.phrase),
                                counted(group.requests, "request"), code(group.request), code(group.other)));
  }
  append_section(text, "\n### Equivalence\n\n", twins, kListsEnd);
  return text;
}

std::string route_html(const RouteReport& report) {
  const routing::Diff& diff = report.diff;
  HtmlPage page("attest route diff",
                fmt::format("base {}, head {}, on {}", report.base, report.head, fmt::join(diff.archs, ", ")));
  page.banner(diff.blocked() ? Tone::Bad : diff.is_incomplete() ? Tone::Warning : Tone::Good, headline(report));
  page.paragraph(counts_line(report) + " " + device_line(report));
  for (const std::string& remark : remarks_of(report)) page.paragraph(remark);
  if (!diff.groups.empty()) page.heading("Changes");
  for (size_t index = 0; index < diff.groups.size(); ++index) {
    const Group& group = diff.groups[index];
    page.begin_card(group.blocks     ? Tone::Bad
                    : group.approved ? Tone::Warning
                                     : Tone::Good,
                    verdict_of(group), fmt::format("{}: {}: {}", title_of(group), group.phrase, size_of(group)),
                    group.blocks);
    page.facts(facts_of(report, index));
    page.end_card();
  }
  if (!diff.inconsistencies.empty()) page.heading("Equivalence");
  for (const InconsistentGroup& group : diff.inconsistencies) {
    page.begin_card(Tone::Warning, counted(group.requests, "request"), title_of(group) + ": " + group.phrase,
                    group.is_new);
    page.facts({{"example", group.request}, {"and", group.other}});
    page.end_card();
  }
  if (!diff.stale_approvals.empty()) page.heading("Stale approvals");
  for (const routing::Approval& stale : diff.stale_approvals) page.facts({{stale.place, stale.reason}});
  return std::move(page).finish();
}

std::string route_junit(const RouteReport& report) {
  using Result = JunitCase::Result;
  std::vector<JunitCase> cases{{"routing", "sweep", Result::Passed, "", counts_line(report)}};
  for (size_t index = 0; index < report.diff.groups.size(); ++index) {
    const Group& group = report.diff.groups[index];
    const Result result = group.blocks ? Result::Failure : group.approved ? Result::Skipped : Result::Passed;
    cases.push_back({fmt::format("routing.{}", name_of(group.ruling)), title_of(group) + ": " + group.phrase, result,
                     verdict_of(group) + ": " + size_of(group), facts_text(report, index, "")});
  }
  for (const routing::Approval& stale : report.diff.stale_approvals) {
    cases.push_back({"routing.stale-approval", stale.place, Result::Skipped, "covers nothing", stale.reason});
  }
  for (const std::string& sentence : report.diff.undone)
    cases.push_back({"routing.unjudged", sentence, Result::Error, sentence});
  return junit_xml("attest route diff", cases);
}

}  // namespace attest::reports
