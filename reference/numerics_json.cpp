#include "attest/reference/numerics_json.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace attest {
namespace {

Rounding read_rounding(const JsonField& field) {
  for (const Rounding each : {Rounding::NearestEven, Rounding::NearestAway, Rounding::TowardZero}) {
    if (name_of(each) == field.string()) return each;
  }
  field.fail(fmt::format("\"{}\" is not a rounding", field.string()));
}

}  // namespace

DataType read_float_type(const JsonField& field) {
  const auto type = data_type_named(field.string());
  if (!type || !is_float(*type)) field.fail(fmt::format("\"{}\" is not a floating type", field.string()));
  return *type;
}

void read_numerics(const JsonField& field, Numerics& numerics) {
  if (const auto type = field.find("accumulator")) numerics.accumulator = read_float_type(*type);
  if (const auto type = field.find("weights")) numerics.weights = read_float_type(*type);
  if (const auto type = field.find("scaled_query")) numerics.scaled_query = read_float_type(*type);
  if (const auto type = field.find("partial_dq")) numerics.partial_dq = read_float_type(*type);
  if (const auto type = field.find("partial_dkv")) numerics.partial_dkv = read_float_type(*type);
  if (const auto rounding = field.find("rounding")) numerics.rounding = read_rounding(*rounding);
  if (const auto flag = field.find("flushes_subnormals")) numerics.flushes_subnormals = flag->boolean();
  if (const auto error = field.find("exp_error")) {
    numerics.exp_error = error->number();
    if (!(numerics.exp_error >= 0 && numerics.exp_error < 1)) error->fail("expected a number from 0 to below 1");
  }
}

Json numerics_to_json(const Numerics& numerics) {
  const Numerics usual;
  Json json = Json::object();
  if (numerics.accumulator != usual.accumulator) json["accumulator"] = name_of(numerics.accumulator);
  if (numerics.weights != usual.weights) json["weights"] = name_of(numerics.weights);
  if (numerics.scaled_query) json["scaled_query"] = name_of(*numerics.scaled_query);
  if (numerics.partial_dq) json["partial_dq"] = name_of(*numerics.partial_dq);
  if (numerics.partial_dkv) json["partial_dkv"] = name_of(*numerics.partial_dkv);
  if (numerics.rounding != usual.rounding) json["rounding"] = name_of(numerics.rounding);
  if (numerics.flushes_subnormals) json["flushes_subnormals"] = true;
  if (numerics.exp_error != 0) json["exp_error"] = numerics.exp_error;
  return json;
}

}  // namespace attest
