#include "attest/fuzz/campaign/merge.hpp"

#include <fmt/core.h>

#include "campaign_summary.hpp"
#include "commands.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {

void declare_merge(Command& root) {
  struct Flags {
    std::vector<std::string> folders;
    std::string out;
    std::string engine;
    GateFlags gate;
  };
  const auto flags = std::make_shared<Flags>();
  Command command =
      root.subcommand("merge", "Join the shards of a campaign", "  attest merge run/shard-* --out run/all");
  command.option("DIR", flags->folders, "The shards' folders", Need::Required);
  command.option("--out", flags->out, "The folder of the whole", Need::Required);
  command.option("--engine", flags->engine, "Where the campaign's engine is now, to shrink cases that no shard did");
  flags->gate.declare(command);
  command.action([flags] {
    const Requirements requirements = flags->gate.requirements();
    CampaignFolder out(flags->out);
    const MergeMeans means{flags->engine.empty() ? "" : engine_spelt_out(flags->engine), worker_command()};
    const Merge merge = merge_campaigns(flags->folders, means, out);
    if (!merge.inexact.empty()) {
      fmt::print(stderr, "attest: the groups may differ from those of one run, since {}\n", printable(merge.inexact));
    }
    return flags->gate.conclude(report_of(merge.campaign, out, requirements));
  });
}

}  // namespace attest::cli
