#include "attest/reference/support/json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

// An ordered object finds a key by scanning, so a huge one would take quadratic time to build.
constexpr size_t kMaxMembers = 4096;
constexpr size_t kMaxValues = 4'000'000;
constexpr size_t kLineWidth = 110;

// A first pass that builds nothing, so that a document past a limit costs no memory.
class LimitCheck : public nlohmann::json_sax<Json> {
 public:
  std::string problem;

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) return refuse(fmt::format("the key \"{}\" appears twice", name));
    return keys_.back().size() <= kMaxMembers || refuse(fmt::format("an object has over {} keys", kMaxMembers));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    return refuse(fmt::format("not valid JSON: {:.200}", message.substr(message.find("] ") + 2)));
  }

 private:
  bool refuse(std::string cause) {
    problem = std::move(cause);
    return false;
  }
  bool count() { return ++values_ <= kMaxValues || refuse(fmt::format("over {} values", kMaxValues)); }
  bool open() {
    keys_.emplace_back();
    if (keys_.size() > kMaxJsonDepth) return refuse(fmt::format("nested deeper than {} levels", kMaxJsonDepth));
    return count();
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
  size_t values_ = 0;
};

// Appends the value on one line, and gives up once the text passes `limit`.
bool append_inline(const Json& value, std::string& text, size_t limit) {
  if (!value.is_structured()) {
    text += compact_json(value);
    return text.size() <= limit;
  }
  text += value.is_array() ? '[' : '{';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) text += ", ";
    if (value.is_object()) text += compact_json(item.key()) + ": ";
    if (!append_inline(*item, text, limit)) return false;
  }
  text += value.is_array() ? ']' : '}';
  return true;
}

void append_pretty(const Json& value, size_t indent, std::string& text) {
  const bool is_atomic = !value.is_structured() || value.empty() || (value.is_array() && value.front().is_number());
  const size_t start = text.size();
  if (append_inline(value, text, is_atomic ? std::string::npos : start + kLineWidth - std::min(indent, kLineWidth)))
    return;

  text.resize(start);
  text += value.is_array() ? '[' : '{';
  for (auto item = value.begin(); item != value.end(); ++item) {
    text += item == value.begin() ? "\n" : ",\n";
    text.append(indent + 2, ' ');
    if (value.is_object()) text += compact_json(item.key()) + ": ";
    append_pretty(*item, indent + 2, text);
  }
  text += '\n';
  text.append(indent, ' ');
  text += value.is_array() ? ']' : '}';
}

[[noreturn]] void fail_type(const JsonField& field, std::string_view wanted) {
  const Json& value = field.raw();
  field.fail(fmt::format("expected {}, found {:.60}", wanted,
                         value.is_structured() ? fmt::format("an {}", value.type_name()) : compact_json(value)));
}

}  // namespace

struct JsonField::Document {
  Json root;
  std::string source;
};

JsonField::JsonField(std::shared_ptr<const Document> document, const Json* value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

JsonField JsonField::parse(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw InputError(source + ": the text is UTF-16; save it as UTF-8");
  }
  LimitCheck check;
  if (!Json::sax_parse(text, &check)) throw InputError(source + ": " + check.problem);
  return adopt(Json::parse(text), source);
}

JsonField JsonField::load(const std::filesystem::path& path) { return parse(read_file(path), path.string()); }

JsonField JsonField::adopt(Json document, const std::string& source) {
  auto shared = std::make_shared<Document>();
  shared->root = std::move(document);
  shared->source = source;
  return {shared, &shared->root, ""};
}

std::optional<JsonField> JsonField::find(std::string_view key) const {
  if (!is_object()) fail_type(*this, "an object");
  const std::string name(key);
  const auto found = value_->find(name);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonField(document_, &*found, path_.empty() ? name : path_ + "." + name);
}

JsonField JsonField::at(std::string_view key) const {
  if (auto field = find(key)) return *std::move(field);
  for (const auto& [other, field] : members()) {
    if (near_miss(other, std::array{std::string(key)})) {
      fail(fmt::format("\"{}\" is missing; is \"{}\" meant to be it?", key, other));
    }
  }
  fail(fmt::format("\"{}\" is missing", key));
}

std::vector<JsonField> JsonField::items() const {
  if (!is_array()) fail_type(*this, "an array");
  std::vector<JsonField> fields;
  fields.reserve(value_->size());
  for (const Json& item : *value_) fields.push_back({document_, &item, fmt::format("{}[{}]", path_, fields.size())});
  return fields;
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  if (!is_object()) fail_type(*this, "an object");
  std::vector<std::pair<std::string, JsonField>> fields;
  for (auto item = value_->begin(); item != value_->end(); ++item) {
    fields.emplace_back(item.key(),
                        JsonField(document_, &*item, path_.empty() ? item.key() : path_ + "." + item.key()));
  }
  return fields;
}

void JsonField::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, field] : members()) {
    if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
      const std::vector<std::string> names(keys.begin(), keys.end());
      field.fail(fmt::format("unknown key; the known ones are {}{}", fmt::join(std::span(keys), ", "),
                             did_you_mean(key, names)));
    }
  }
}

bool JsonField::is_null() const { return value_->is_null(); }
bool JsonField::is_string() const { return value_->is_string(); }
bool JsonField::is_array() const { return value_->is_array(); }
bool JsonField::is_object() const { return value_->is_object(); }

bool JsonField::boolean() const {
  if (!value_->is_boolean()) fail_type(*this, "true or false");
  return value_->get<bool>();
}

int64_t JsonField::integer() const {
  if (value_->is_number_unsigned() && value_->get<uint64_t>() > INT64_MAX) fail_type(*this, "a 64-bit integer");
  if (value_->is_number_integer()) return value_->get<int64_t>();
  if (value_->is_number_float()) {
    const auto number = value_->get<double>();
    if (number == std::trunc(number) && std::abs(number) <= 0x1p53) return static_cast<int64_t>(number);
  }
  fail_type(*this, "an integer");
}

int64_t JsonField::integer(int64_t lo, int64_t hi) const {
  const int64_t value = integer();
  if (value < lo || value > hi) fail(fmt::format("{} is outside {}..{}", value, lo, hi));
  return value;
}

uint64_t JsonField::unsigned_integer() const {
  return value_->is_number_unsigned() ? value_->get<uint64_t>() : integer(0, INT64_MAX);
}

double JsonField::number() const {
  if (value_->is_number()) return value_->get<double>();
  if (*value_ == "inf") return HUGE_VAL;
  if (*value_ == "-inf") return -HUGE_VAL;
  if (*value_ == "nan") return std::nan("");
  fail_type(*this, "a number");
}

std::string JsonField::string() const {
  if (!is_string()) fail_type(*this, "a string");
  return value_->get<std::string>();
}

std::vector<int64_t> JsonField::integers() const {
  std::vector<int64_t> values;
  for (const JsonField& item : items()) values.push_back(item.integer());
  return values;
}

std::vector<std::string> JsonField::strings() const {
  std::vector<std::string> values;
  for (const JsonField& item : items()) values.push_back(item.string());
  return values;
}

int JsonField::format_version(std::string_view name, int newest) const {
  if (at("format").string() != name) fail_type(at("format"), fmt::format("\"{}\"", name));
  const int64_t version = at("version").integer(1, INT32_MAX);
  if (version > newest) {
    at("version").fail(fmt::format("version {} needs a newer attest; this one reads up to {}", version, newest));
  }
  return static_cast<int>(version);
}

std::string JsonField::where() const { return path_.empty() ? document_->source : document_->source + ": " + path_; }

void JsonField::fail(std::string_view cause) const { throw InputError(fmt::format("{}: {}", where(), cause)); }

Json json_number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

std::string pretty_json(const Json& value) {
  std::string text;
  append_pretty(value, 0, text);
  return text + '\n';
}

std::string compact_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace attest
