#include "attest/kernels/scan.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/runner/device_findings.hpp"
#include "attest/kernels/code_image.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"
#include "commands.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

constexpr uint64_t kMaxCodeBytes = uint64_t{1} << 30;

struct ScanFlags {
  std::vector<std::string> files;
  std::string arch;
  bool json = false;
};

struct ScannedFile {
  std::vector<Finding> findings;
  std::vector<std::string> unchecked;
  std::string error;

  Verdict verdict() const {
    if (!findings.empty()) return Verdict::Hazard;
    if (!error.empty()) return Verdict::Invalid;
    return unchecked.empty() ? Verdict::Pass : Verdict::Unjudged;
  }

  Exit status() const {
    if (!findings.empty()) return Exit::Finding;
    if (!error.empty()) return Exit::BadInput;
    return unchecked.empty() ? Exit::Clean : Exit::Unjudged;
  }
};

ScannedFile scan_file(const std::string& path, const std::string& arch) {
  ScannedFile scanned;
  try {
    CodeObject code{path, image_for(read_file(path, kMaxCodeBytes), arch)};
    code.hash = Hasher().add(code.image).hex();
    for (const Diagnostic& diagnostic : scan_code(code, arch)) {
      if (diagnostic.verdict == Verdict::Unjudged) {
        scanned.unchecked.push_back(diagnostic.message);
      } else {
        scanned.findings.push_back(finding_in(&code, diagnostic));
      }
    }
  } catch (const InputError& error) {
    scanned.error = error.what();
    if (scanned.error.starts_with(path + ": ")) scanned.error.erase(0, path.size() + 2);
  }
  return scanned;
}

void print(const std::string& path, const ScannedFile& scanned) {
  fmt::print("{:<9}{}\n", name_of(scanned.verdict()),
             one_line(scanned.error.empty() ? path : path + ": " + scanned.error));
  for (const Finding& finding : scanned.findings) {
    fmt::print("  {}\n{}", one_line(finding.summary), printable(indented(finding.detail, "    ")));
  }
  for (const std::string& lack : scanned.unchecked) fmt::print("  not checked: {}\n", one_line(lack));
}

Json to_json(const std::string& path, const ScannedFile& scanned) {
  Json json = {{"file", path},
               {"verdict", name_of(scanned.verdict())},
               {"reason", scanned.error},
               {"unchecked", scanned.unchecked},
               {"findings", Json::array()}};
  for (const Finding& finding : scanned.findings) json["findings"].push_back(finding_to_json(finding));
  return json;
}

Exit scan(const ScanFlags& flags) {
  Exit status = Exit::Clean;
  Json files = Json::array();
  size_t findings = 0;
  for (const std::string& path : flags.files) {
    const ScannedFile scanned = scan_file(path, flags.arch);
    flags.json ? files.push_back(to_json(path, scanned)) : print(path, scanned);
    findings += scanned.findings.size();
    status = worst_of(status, scanned.status());
  }
  if (flags.json) {
    fmt::print("{}", pretty_json({{"files", std::move(files)}}));
  } else {
    fmt::print("{} in {}, by reading the code; nothing was run\n",
               reports::counted(static_cast<int64_t>(findings), "finding"),
               reports::counted(std::ssize(flags.files), "file"));
  }
  return status;
}

}  // namespace

void declare_scan(Command& root) {
  const auto flags = std::make_shared<ScanFlags>();
  Command command = root.subcommand("scan", "Find missing wait states in code objects, without running them",
                                    "  attest scan aiter/hsa/gfx942/pa/*.co");
  command.option("FILE", flags->files, "Code objects or offload bundles", Need::Required);
  command.option("--arch", flags->arch, "The entry of a bundle that holds several architectures");
  command.flag("--json", flags->json, "Print one JSON object");
  command.action([flags] { return scan(*flags); });
}

}  // namespace attest::cli
