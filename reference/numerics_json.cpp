#include "attest/reference/numerics_json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

constexpr auto kWeightScales = std::to_array<std::string_view>({"unknown", "score", "tile"});

constexpr double kHighestFloor = 0x1p-6;

DataType read_quantised_type(const JsonField& field) {
  return field.string() == name_of(DataType::Int8) ? DataType::Int8 : read_float_type(field);
}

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
  if (const auto type = field.find("weights")) numerics.weights = read_quantised_type(*type);
  for (const OptionalRounding& each : kOptionalRoundings) {
    const auto read = each.type == &Numerics::quantised_query ? read_quantised_type : read_float_type;
    if (const auto type = field.find(each.name)) numerics.*each.type = read(*type);
  }
  if (const auto scale = field.find("weight_scale")) {
    const auto named = enum_named<WeightScale>(kWeightScales, scale->string());
    if (!named) scale->fail(fmt::format("\"{}\" is not one of {}", scale->string(), fmt::join(kWeightScales, ", ")));
    numerics.weight_scale = *named;
  }
  if (numerics.weights == DataType::Int8 && numerics.weight_scale != WeightScale::Tile) {
    field.fail("weights in int8 need a weight_scale of \"tile\"");
  }
  if (const auto top = field.find("quantised_top")) {
    numerics.quantised_top = top->number();
    if (!(*numerics.quantised_top >= 1)) top->fail("expected a number of 1 or more");
  }
  if (const auto floor = field.find("weight_floor")) {
    numerics.weight_floor = floor->number();
    if (!(numerics.weight_floor >= 0 && numerics.weight_floor <= kHighestFloor)) floor->fail("expected 0 to 2^-6");
  }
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
  for (const OptionalRounding& each : kOptionalRoundings) {
    if (const auto type = numerics.*each.type) json[each.name] = name_of(*type);
  }
  if (numerics.weight_scale != usual.weight_scale) {
    json["weight_scale"] = kWeightScales.at(static_cast<size_t>(numerics.weight_scale));
  }
  if (numerics.quantised_top) json["quantised_top"] = *numerics.quantised_top;
  if (numerics.weight_floor != 0) json["weight_floor"] = numerics.weight_floor;
  if (numerics.rounding != usual.rounding) json["rounding"] = name_of(numerics.rounding);
  if (numerics.flushes_subnormals) json["flushes_subnormals"] = true;
  if (numerics.exp_error != 0) json["exp_error"] = numerics.exp_error;
  return json;
}

}  // namespace attest
