#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"
#include "attest/reference/numerics_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::routing {
namespace {

constexpr std::string_view kFormat = "attest-routes";
constexpr int kVersion = 2;  // version 1 has no numerics, scratch contents or files
constexpr uint64_t kMaxRecordBytes = uint64_t{2} << 30;

// As pairs, since an object may not have so many keys.
Json hashes_to_json(const std::map<std::string, std::string>& hashes) {
  Json json = Json::array();
  for (const auto& [name, hash] : hashes) json.push_back(Json::array({name, hash}));
  return json;
}

std::string header_line(const Record& record) {
  Json json = {{"format", kFormat}, {"version", kVersion}, {"engine", record.engine}};
  for (const Sweep& sweep : record.sweeps) {
    Json& arch = json["archs"].emplace_back(Json{{"name", sweep.arch}, {"binaries", hashes_to_json(sweep.binaries)}});
    if (sweep.files) arch["files"] = hashes_to_json(*sweep.files);
  }
  json["space"] = Json::parse(record.space->text());
  return compact_json(json);
}

std::string answer_line(const std::string& arch, const std::string& label, const Answer& answer) {
  Json json;
  json["arch"] = arch;
  json["request"] = label;
  if (answer.kind == Answer::Kind::Invalid) {
    json["invalid"] = true;
  } else if (answer.routed()) {
    for (const RoutedKernel& kernel : answer.kernels) json["route"].push_back(Json::array({kernel.name, kernel.hash}));
    json["launch"] = answer.launch;
    if (answer.numerics) json["numerics"] = numerics_to_json(*answer.numerics);
    if (!answer.scratch.empty()) json["scratch"] = answer.scratch;
  } else {
    json[answer.kind == Answer::Kind::Declined ? "declined" : "failed"] = answer.cause;
    json["detail"] = answer.detail;
  }
  return compact_json(json);
}

RoutedKernel read_kernel(const JsonField& field) {
  std::vector<std::string> pair = field.strings();
  if (pair.size() != 2) field.fail("expected a name and a hash");
  return {std::move(pair[0]), std::move(pair[1])};
}

Answer read_answer(const JsonField& line) {
  if (const auto route = line.find("route")) {
    Answer answer{.kind = Answer::Kind::Routed, .launch = line.at("launch").string()};
    for (const JsonField& kernel : route->items()) answer.kernels.push_back(read_kernel(kernel));
    if (answer.kernels.empty()) route->fail("the list is empty");
    if (const auto numerics = line.find("numerics")) read_numerics(*numerics, answer.numerics.emplace());
    if (const auto scratch = line.find("scratch")) answer.scratch = scratch->string();
    return answer;
  }
  if (line.find("invalid")) return {};
  const auto failed = line.find("failed");
  Answer answer{.kind = failed ? Answer::Kind::Failed : Answer::Kind::Declined,
                .cause = (failed ? *failed : line.at("declined")).string(),
                .detail = line.at("detail").string()};
  if (failed && answer.cause == "unsupported") answer.kind = Answer::Kind::Unsupported;
  return answer;
}

std::map<std::string, std::string> read_hashes(const JsonField& field) {
  std::map<std::string, std::string> hashes;
  for (const JsonField& pair : field.items()) {
    RoutedKernel kernel = read_kernel(pair);
    hashes[kernel.name] = std::move(kernel.hash);
  }
  return hashes;
}

Record read_header(const JsonField& header) {
  header.format_version(kFormat, kVersion);
  Record record{header.at("engine").string(), std::make_shared<const RequestSpace>(header.at("space"))};
  for (const JsonField& field : header.at("archs").items()) {
    Sweep& sweep = record.sweeps.emplace_back(Sweep{field.at("name").string()});
    sweep.binaries = read_hashes(field.at("binaries"));
    if (const auto files = field.find("files")) sweep.files = read_hashes(*files);
  }
  if (record.sweeps.empty()) header.at("archs").fail("the list is empty");
  return record;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty() && lines.size() <= kMaxRequests + 1) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

}  // namespace

void save_record(const std::filesystem::path& path, const Record& record, int threads) {
  std::string text = header_line(record) + '\n';
  for (const Sweep& sweep : record.sweeps) {
    std::vector<std::string> lines(sweep.answers.size());
    for_each_index(lines.size(), threads, [&](size_t request) {
      lines[request] = answer_line(sweep.arch, record.space->label(request), sweep.answers[request]);
    });
    for (const std::string& line : lines) text.append(line).append("\n");
  }
  write_file(path, text);
}

Record load_record(const std::filesystem::path& path, int threads) {
  const std::string source = path.string();
  const std::string text = read_file(path, kMaxRecordBytes);
  const std::vector<std::string_view> lines = split_lines(text);
  if (lines.empty()) throw InputError(source + ": the file is empty");
  Record record = read_header(JsonField::parse(lines[0], source + ":1"));

  const size_t requests = record.space->size();
  const size_t expected = requests * record.sweeps.size();
  if (lines.size() - 1 != expected) {
    throw InputError(
        fmt::format("{}: has {} requests, but its header calls for {}", source, lines.size() - 1, expected));
  }
  for (Sweep& sweep : record.sweeps) sweep.answers.resize(requests);
  for_each_index(expected, threads, [&](size_t index) {
    Sweep& sweep = record.sweeps[index / requests];
    const std::string label = record.space->label(index % requests);
    const JsonField line = JsonField::parse(lines[index + 1], fmt::format("{}:{}", source, index + 2));
    if (line.at("arch").string() != sweep.arch || line.at("request").string() != label) {
      line.fail(fmt::format("expected the request \"{}\" on {}", label, sweep.arch));
    }
    sweep.answers[index % requests] = read_answer(line);
  });
  return record;
}

bool is_record_file(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return false;
  std::string start(64, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find(compact_json(kFormat)) != std::string::npos;
}

}  // namespace attest::routing
