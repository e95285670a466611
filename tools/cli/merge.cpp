#include "attest/fuzz/campaign/merge.hpp"

#include "campaign_summary.hpp"
#include "commands.hpp"

namespace attest::cli {

void declare_merge(Command& root) {
  struct Flags {
    std::vector<std::string> folders;
    std::string out;
    GateFlags gate;
  };
  const auto flags = std::make_shared<Flags>();
  Command command =
      root.subcommand("merge", "Join the shards of a campaign", "  attest merge run/shard-* --out run/all");
  command.option("DIR", flags->folders, "The shards' folders", Need::Required);
  command.option("--out", flags->out, "The folder of the whole", Need::Required);
  flags->gate.declare(command);
  command.action([flags] {
    CampaignFolder out(flags->out);
    return flags->gate.conclude(report_of(merge_campaigns(flags->folders, flags->gate.requirements(), out), out));
  });
}

}  // namespace attest::cli
