#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "attest/fuzz/routing/record/json_string.hpp"
#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::routing {
namespace {

constexpr std::string_view kFormat = "attest-routes";
constexpr int kVersion = 1;
constexpr uint64_t kMaxRecordBytes = uint64_t{2} << 30;

void append_member(std::string& text, std::string_view key, std::string_view value) {
  if (text.back() != '{') text += ',';
  text.append(json_string(key)).append(":").append(json_string(value));
}

void append_header(std::string& text, const Record& record) {
  text += fmt::format(R"({{"format":"{}","version":{},"engine":{},"archs":[)", kFormat, kVersion,
                      json_string(record.engine));
  for (const Sweep& sweep : record.sweeps) {
    text += &sweep == record.sweeps.data() ? "{" : ",{";
    append_member(text, "name", sweep.arch);
    text += R"(,"binaries":[)";
    for (const auto& [name, hash] : sweep.binaries) {
      text += fmt::format("{}[{},{}]", text.back() == '[' ? "" : ",", json_string(name), json_string(hash));
    }
    text += "]}";
  }
  text.append(R"(],"space":)").append(record.space->text()).append("}\n");
}

void append_answer(std::string& text, const Answer& answer) {
  switch (answer.kind) {
    case Answer::Kind::Routed:
      text += R"(,"route":[)";
      for (const RoutedKernel& kernel : answer.kernels) {
        text += text.back() == '[' ? "[" : ",[";
        text.append(json_string(kernel.name)).append(",").append(json_string(kernel.hash)).append("]");
      }
      text += ']';
      return append_member(text, "launch", answer.launch);
    case Answer::Kind::Declined:
    case Answer::Kind::Failed:
      append_member(text, answer.kind == Answer::Kind::Declined ? "declined" : "failed", answer.cause);
      return append_member(text, "detail", answer.detail);
    case Answer::Kind::Invalid:
      text += R"(,"invalid":true)";
  }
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
    return answer;
  }
  if (line.find("invalid")) return {};
  const auto failed = line.find("failed");
  return {.kind = failed ? Answer::Kind::Failed : Answer::Kind::Declined,
          .cause = (failed ? *failed : line.at("declined")).string(),
          .detail = line.at("detail").string()};
}

// Reads a line that is spelt exactly as attest writes it and has no escapes, several times faster than the JSON
// parser. Any other line is left to the parser, which also words the errors.
class PlainLine {
 public:
  explicit PlainLine(std::string_view text) : rest_(text) {}

  std::optional<Answer> read(std::string_view arch, std::string_view label) {
    if (after(R"({"arch":)") != arch || after(R"(,"request":)") != label) return std::nullopt;
    Answer answer;
    if (rest_.starts_with(R"(,"route":)")) {
      answer.kind = Answer::Kind::Routed;
      for (std::string_view lead = R"(,"route":[[)"; rest_.starts_with(lead); lead = "],[") {
        answer.kernels.push_back({std::string(after(lead)), std::string(after(","))});
      }
      answer.launch = after(R"(]],"launch":)");
    } else {
      answer.kind = Answer::Kind::Declined;
      answer.cause = after(R"(,"declined":)");
      answer.detail = after(R"(,"detail":)");
    }
    if (rest_ != "}" || (answer.routed() && answer.kernels.empty())) return std::nullopt;
    return answer;
  }

 private:
  // The string that follows `lead`. Otherwise nothing is left of the line.
  std::string_view after(std::string_view lead) {
    const std::string_view line = std::exchange(rest_, {});
    const size_t start = lead.size() + 1;
    const size_t end = line.find('"', start);
    if (end == std::string_view::npos || !line.starts_with(lead) || line[lead.size()] != '"') return {};
    const std::string_view text = line.substr(start, end - start);
    if (needs_no_escapes(text)) rest_ = line.substr(end + 1);
    return text;
  }

  std::string_view rest_;
};

Record read_header(const JsonField& header) {
  header.format_version(kFormat, kVersion);
  Record record{header.at("engine").string(), std::make_shared<const RequestSpace>(header.at("space"))};
  for (const JsonField& field : header.at("archs").items()) {
    Sweep& sweep = record.sweeps.emplace_back(Sweep{field.at("name").string()});
    for (const JsonField& binary : field.at("binaries").items()) {
      const RoutedKernel kernel = read_kernel(binary);
      sweep.binaries[kernel.name] = kernel.hash;
    }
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

void save_record(const std::filesystem::path& path, const Record& record) {
  constexpr size_t kUsualLineBytes = 640;
  std::string text;
  text.reserve(kUsualLineBytes * record.space->size() * record.sweeps.size());
  append_header(text, record);
  for (const Sweep& sweep : record.sweeps) {
    for (size_t request = 0; request < sweep.answers.size(); ++request) {
      text += '{';
      append_member(text, "arch", sweep.arch);
      append_member(text, "request", record.space->label(request));
      append_answer(text, sweep.answers[request]);
      text += "}\n";
    }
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
    std::optional<Answer> answer = PlainLine(lines[index + 1]).read(sweep.arch, label);
    if (!answer) {
      const JsonField line = JsonField::parse(lines[index + 1], fmt::format("{}:{}", source, index + 2));
      if (line.at("arch").string() != sweep.arch || line.at("request").string() != label) {
        line.fail(fmt::format("expected the request \"{}\" on {}", label, sweep.arch));
      }
      answer = read_answer(line);
    }
    sweep.answers[index % requests] = *std::move(answer);
  });
  return record;
}

bool is_record_file(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return false;
  std::string start(64, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find(json_string(kFormat)) != std::string::npos;
}

}  // namespace attest::routing
