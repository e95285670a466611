#include "attest/reference/cases/encoding_json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace attest {
namespace {

DataType read_type(const JsonField& field) {
  const auto type = data_type_named(field.string());
  if (!type) field.fail(fmt::format("\"{}\" is not a data type", field.string()));
  return *type;
}

}  // namespace

Encodings read_encodings(const JsonField& field) {
  field.allow_only({"q", "k", "v"});
  Encodings encodings;
  for (const auto& [name, each] : field.members()) {
    each.allow_only({"type", "descale", "block_rows", "block_columns"});
    Encoding& encoding = encodings[*port_named(name)] = {read_type(each.at("type"))};
    if (const auto type = each.find("descale")) {
      encoding.descale_type = type->string() == "none" ? std::nullopt : std::optional(read_type(*type));
    }
    if (const auto rows = each.find("block_rows")) encoding.block_rows = rows->integer(0, INT32_MAX);
    if (const auto columns = each.find("block_columns")) encoding.block_columns = columns->integer(0, INT32_MAX);
  }
  return encodings;
}

Json encodings_to_json(const Encodings& encodings) {
  Json json = Json::object();
  for (const auto& [port, encoding] : encodings) {
    Json& each = json[std::string(name_of(port))] = {{"type", name_of(encoding.type)}};
    if (encoding.descale_type != DataType::Float)
      each["descale"] = encoding.descale_type ? name_of(*encoding.descale_type) : "none";
    if (encoding.block_rows > 0) each["block_rows"] = encoding.block_rows;
    if (encoding.block_columns > 0) each["block_columns"] = encoding.block_columns;
  }
  return json;
}

}  // namespace attest
