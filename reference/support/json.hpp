// Reading JSON with errors that name the file, the field and the cause. Readers need only this header; writers
// include <nlohmann/json.hpp> and build a Json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace attest {

using Json = nlohmann::ordered_json;

inline constexpr int kMaxJsonDepth = 64;

// A value inside a document, which it keeps alive. Every accessor throws InputError on the wrong type.
class JsonField {
 public:
  // A byte-order mark is skipped. `source` names the text in messages.
  static JsonField parse(std::string_view text, const std::string& source);
  static JsonField load(const std::filesystem::path& path);
  static JsonField adopt(Json document, const std::string& source);

  JsonField at(std::string_view key) const;
  std::optional<JsonField> find(std::string_view key) const;  // null counts as absent
  std::vector<JsonField> items() const;
  std::vector<std::pair<std::string, JsonField>> members() const;
  void allow_only(std::initializer_list<std::string_view> keys) const;  // so that a misspelt key is an error

  bool is_null() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  bool boolean() const;
  int64_t integer() const;  // 4.0 is accepted
  int64_t integer(int64_t lo, int64_t hi) const;
  uint64_t unsigned_integer() const;
  double number() const;  // "inf", "-inf" and "nan" are accepted
  std::string string() const;
  std::vector<int64_t> integers() const;
  std::vector<std::string> strings() const;
  const Json& raw() const { return *value_; }

  // Checks {"format": name, "version": 1..newest} and returns the version.
  int format_version(std::string_view name, int newest) const;

  std::string where() const;  // "file: a.b[2]"
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  struct Document;
  JsonField(std::shared_ptr<const Document> document, const Json* value, std::string path);

  std::shared_ptr<const Document> document_;
  const Json* value_;
  std::string path_;
};

// The inverse of JsonField::number.
Json json_number(double value);

// Indented, with short arrays and objects on one line, and a final newline. Bytes that are not UTF-8 are replaced.
std::string pretty_json(const Json& value);
// One line, without a newline.
std::string compact_json(const Json& value);

}  // namespace attest
