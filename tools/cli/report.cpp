#include <fmt/format.h>

#include "attest/reference/support/files.hpp"
#include "campaign_summary.hpp"
#include "commands.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

struct ReportFlags {
  std::string folder;
  GateFlags gate;
  bool kernels = false;
};

Exit run_report(const ReportFlags& flags) {
  const CampaignFolder folder(flags.folder);
  Campaign campaign = folder.load();
  if (const auto requirements = flags.gate.requirements()) campaign.requirements = *requirements;
  const reports::CampaignReport report = report_of(std::move(campaign), folder);
  write_file(folder.path() / "report.html", reports::campaign_html(report));
  write_file(folder.path() / "report.md", reports::campaign_markdown(report));
  write_file(folder.path() / "junit.xml", reports::campaign_junit(report, flags.gate.strict));
  // A campaign that was killed has not written this yet. Before version 3, its absence is all that says so.
  if (!std::filesystem::exists(folder.known_path()) && !report.campaign.is_older) folder.save_causes(report.campaign);
  fmt::print(stderr, "attest: wrote report.html, report.md and junit.xml in {}\n", printable(flags.folder));
  if (!flags.kernels || flags.gate.json) return flags.gate.conclude(report);
  fmt::print("{}\n{}\n", printable(reports::markdown_table(reports::kernel_table(report.campaign))),
             reports::describe_reach(report.campaign));
  return flags.gate.status(report);
}

}  // namespace

void declare_report(Command& root) {
  const auto flags = std::make_shared<ReportFlags>();
  Command command =
      root.subcommand("report", "Write a campaign's HTML page, Markdown summary and JUnit file into its folder",
                      "  attest report run/\n"
                      "  attest report run/ --kernels --require nightly.require.json");
  command.option("DIR", flags->folder, "The campaign's folder", Need::Required);
  command.flag("--kernels", flags->kernels,
               "Print a table of the kernels: reached, passed and block coverage, or why not");
  flags->gate.declare(command);
  command.action([flags] { return run_report(*flags); });
}

}  // namespace attest::cli
