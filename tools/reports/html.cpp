#include "html.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "escape.hpp"

namespace attest::reports {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --line: #8884; --faint: #8881; --tone: #777; }
.good { --tone: #1a7f37; } .warning { --tone: #9a6700; } .bad { --tone: #cf222e; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; }
.subtitle, dt, figcaption { opacity: .75; } .subtitle { margin-top: 0; }
.banner { border-left: 6px solid var(--tone); background: var(--faint); padding: .6rem 1rem; font-weight: 600; }
.card { border: 1px solid var(--line); border-radius: 6px; padding: .6rem 1rem; margin: .6rem 0; }
summary { cursor: pointer; } .card > summary { font-weight: 600; }
.badge { background: var(--tone); color: #fff; border-radius: 4px; padding: .1rem .5rem; margin-right: .4rem; }
pre { background: var(--faint); padding: .6rem; border-radius: 4px; white-space: pre-wrap; font-size: 13px; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem; } dd { margin: 0; white-space: pre-wrap; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid var(--line); padding: .15rem 1.2rem .15rem 0; text-align: left; }
th { white-space: nowrap; }
.bar { display: inline-block; height: .7rem; background: #4c8dd6; margin-right: .4rem; }
.pictures { display: flex; flex-wrap: wrap; gap: 1.2rem; } figure { margin: 0; width: 20rem; font-size: 13px; }
svg { width: 20rem; height: 10rem; border: 1px solid var(--line); shape-rendering: crispEdges; }
.key { white-space: nowrap; margin-right: .5rem; }
.key i { display: inline-block; width: .7rem; height: .7rem; border: 1px solid var(--line); }
)";

struct Swatch {
  std::string_view cells;  // the characters of a Picture that get this colour
  std::string_view colour;
  std::string_view meaning;
};

const std::vector<Swatch> kErrors{{"0", "#eef4fa", "≤¼"}, {"1", "#c6dbef", "≤½"},  {"2", "#8cb8dc", "≤1"},
                                  {"3", "#fdae6b", "≤4"}, {"4", "#e6550d", "≤64"}, {"5", "#8c2d04", "more"},
                                  {"6", "#7b3294", "NaN"}};
const std::vector<Swatch> kWanted{{"hx", "#f4f4f4", "hidden"}, {"vm", "#4c8dd6", "visible"}};
const std::vector<Swatch> kObserved{
    {"h", "#f4f4f4", "hidden"}, {"v", "#4c8dd6", "visible"}, {"m", "#f2c200", "missing"}, {"x", "#cf222e", "extra"}};

std::string_view class_of(Tone tone) {
  return std::to_array<std::string_view>({"plain", "good", "warning", "bad"}).at(static_cast<size_t>(tone));
}

// One path of unit squares for each colour.
std::string figure(std::string_view title, const Picture& picture, const std::vector<Swatch>& swatches) {
  std::string paths;
  std::string legend;
  size_t width = 1;
  for (const Swatch& swatch : swatches) {
    std::string squares;
    for (size_t y = 0; y < picture.rows.size(); ++y) {
      const std::string& row = picture.rows[y];
      width = std::max(width, row.size());
      for (size_t x = row.find_first_of(swatch.cells); x < row.size();) {
        const size_t end = std::min(row.find_first_not_of(swatch.cells, x), row.size());
        squares += fmt::format("M{} {}H{}v1H{}z", x, y, end, x);
        x = row.find_first_of(swatch.cells, end);
      }
    }
    paths += fmt::format(R"(<path fill="{}" d="{}"/>)", swatch.colour, squares);
    legend +=
        fmt::format(R"(<span class="key"><i style="background:{}"></i> {}</span> )", swatch.colour, swatch.meaning);
  }
  return fmt::format(
      R"(<figure><b>{0}</b><svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}" preserveAspectRatio="none">)"
      "{3}</svg><figcaption>{4}<br>{5}</figcaption></figure>\n",
      title, width, picture.rows.size(), paths, xml_text(picture.caption), legend);
}

}  // namespace

HtmlPage::HtmlPage(std::string_view title, std::string_view subtitle)
    : html_(fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head><body>
<h1>{0}</h1><p class="subtitle">{2}</p>
)",
                        xml_text(title), kStyle, xml_text(subtitle))) {}

void HtmlPage::banner(Tone tone, std::string_view text) {
  html_ += fmt::format("<p class=\"banner {}\">{}</p>\n", class_of(tone), xml_text(text));
}

void HtmlPage::heading(std::string_view text) { html_ += fmt::format("<h2>{}</h2>\n", xml_text(text)); }

void HtmlPage::paragraph(std::string_view text) { html_ += fmt::format("<p>{}</p>\n", xml_text(text)); }

void HtmlPage::code(std::string_view text) { html_ += fmt::format("<pre>{}</pre>\n", xml_text(text)); }

void HtmlPage::folded_code(std::string_view label, std::string_view text) {
  html_ += fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n", xml_text(label), xml_text(text));
}

void HtmlPage::facts(const std::vector<std::pair<std::string, std::string>>& facts) {
  html_ += "<dl>";
  for (const auto& [name, value] : facts)
    html_ += fmt::format("<dt>{}</dt><dd>{}</dd>", xml_text(name), xml_text(value));
  html_ += "</dl>\n";
}

void HtmlPage::table(const Table& table) {
  html_ += "<table><tr>";
  for (const std::string& cell : table.header) html_ += fmt::format("<th>{}</th>", xml_text(cell));
  for (const std::vector<std::string>& row : table.rows) {
    html_ += "</tr>\n<tr>";
    for (const std::string& cell : row) html_ += fmt::format("<td>{}</td>", xml_text(cell));
  }
  html_ += "</tr></table>\n";
}

void HtmlPage::bars(const std::vector<std::pair<std::string, int64_t>>& counts) {
  int64_t largest = 1;
  for (const auto& [label, count] : counts) largest = std::max(largest, count);
  html_ += "<table>";
  for (const auto& [label, count] : counts) {
    html_ += fmt::format(R"(<tr><td>{}</td><td><span class="bar" style="width:{:.1f}rem"></span>{}</td></tr>)",
                         xml_text(label), 20.0 * count / largest, count);
  }
  html_ += "</table>\n";
}

void HtmlPage::pictures(const std::vector<Picture>& pictures) {
  html_ += "<div class=\"pictures\">";
  for (const Picture& picture : pictures) {
    html_ += picture.kind == Picture::Kind::Errors
                 ? figure("Error / bound", picture, kErrors)
                 : figure("Wanted mask", picture, kWanted) + figure("Observed mask", picture, kObserved);
  }
  html_ += "</div>\n";
}

void HtmlPage::begin_card(Tone tone, std::string_view badge, std::string_view title, bool open) {
  html_ += fmt::format(R"(<details class="card {}"{}><summary><span class="badge">{}</span> {}</summary>)",
                       class_of(tone), open ? " open" : "", xml_text(badge), xml_text(title));
}

void HtmlPage::begin_fold(std::string_view label) {
  html_ += fmt::format("<details><summary>{}</summary>", xml_text(label));
}

void HtmlPage::end_card() { html_ += "</details>\n"; }

std::string HtmlPage::finish() && { return std::move(html_) + "</body></html>\n"; }

}  // namespace attest::reports
