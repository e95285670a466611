#include "trace_output.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "text.hpp"

namespace attest::cli {
namespace {

constexpr int kLanes = 64;

std::string describe(const WaveId& id, const Trace& trace) {
  return fmt::format("launch {} ({}), workgroup ({}), wave {}", id.launch,
                     one_line(trace.launches.at(id.launch).kernel), fmt::join(id.workgroup, ","), id.wave);
}

std::string describe(const TracedInstruction& instruction) {
  return fmt::format("instruction {:#x}: {}\n{}", instruction.address, instruction.text,
                     printable(attest::describe(instruction.source)));
}

std::optional<double> value_after(const Store& store, const TraceSubject& subject) {
  return store.after && subject.type ? std::optional(decode(*subject.type, *store.after)) : std::nullopt;
}

std::string describe_stores(const TraceSubject& subject, const Trace& trace) {
  if (trace.stores.empty()) return fmt::format("no instruction stored to {}\n", subject.name);
  std::string text =
      fmt::format("{} to {}:\n", reports::counted(static_cast<int64_t>(trace.store_count), "store"), subject.name);
  for (const Store& store : trace.stores) {
    const uint64_t left_out = trace.store_count - trace.stores.size();
    if (&store == &trace.stores.back() && left_out > 0) text += fmt::format("  {} more, and then\n", left_out);
    const auto value = value_after(store, subject);
    text += fmt::format("  {}, lane {}\n{}    writes from address {:#x}{}\n", describe(store.by, trace), store.lane,
                        indented(describe(store.instruction), "    "), store.address,
                        value ? fmt::format(", and leaves {:.7g}", *value) : "");
  }
  return text;
}

// A register does not say what it holds, so every likely reading is given. Halves are low, then high.
std::string readings(uint32_t word, bool with_halves) {
  const std::string text = fmt::format("{:#010x}  int {:<11}  fp32 ", word, static_cast<int32_t>(word));
  const double whole = decode(DataType::Float, word);
  if (!with_halves) return text + fmt::format("{:.7g}", whole);
  const auto halves = [&](DataType type) {
    return fmt::format("{:.4g} {:.4g}", decode(type, word & 0xFFFF), decode(type, word >> 16));
  };
  return text + fmt::format("{:<14.7g} bf16 {:<21} fp16 {}", whole, halves(DataType::BFloat16), halves(DataType::Half));
}

std::string describe(const Watch& watch, std::span<const uint32_t> words, uint64_t exec, std::optional<int> only_lane) {
  if (watch.kind == Watch::Kind::Exec || watch.kind == Watch::Kind::Vcc) {
    return fmt::format("{:<13}0x{:08x}{:08x}\n", watch.name, words[1], words[0]);
  }
  if (watch.kind == Watch::Kind::Scc) return fmt::format("{:<13}{}\n", watch.name, words[0]);
  std::string text;
  for (uint32_t part = 0; part < watch.count; ++part) {
    const std::string name = watch.name_of_part(part);
    if (!watch.has_lanes())
      text += fmt::format("{:<13}{}\n", name, readings(words[part], watch.kind == Watch::Kind::Lds));
    for (int lane = 0; watch.has_lanes() && lane < kLanes; ++lane) {
      if (only_lane.value_or(lane) != lane) continue;
      text += fmt::format("{:<13}{}{}\n", fmt::format("{} lane {}", name, lane),
                          readings(words[part * kLanes + lane], true), (exec >> lane & 1) != 0 ? "" : "  (inactive)");
    }
  }
  return text;
}

std::string describe_hits(const TraceResult& result) {
  const auto& [subject, request, trace, lane] = result;
  std::string text = fmt::format("{} in {}{}\n", reports::counted(static_cast<int64_t>(trace.hit_count), "hit"),
                                 describe(*request.wave, trace), trace.hits.empty() ? "" : ":");
  for (const Hit& hit : trace.hits) {
    text += indented((hit.stores ? "before the store above, " : "before ") + describe(hit.instruction), "  ");
    for (size_t index = 0; index < request.watches.size(); ++index) {
      text += indented(describe(request.watches[index], hit.words[index], hit.exec, lane), "    ");
    }
  }
  const uint64_t left_out = trace.hit_count - trace.hits.size();
  return left_out == 0 ? text : text + fmt::format("  {} more; --limit shows them\n", left_out);
}

Json wave_to_json(const WaveId& id, const Trace& trace) {
  const TracedLaunch& launch = trace.launches.at(id.launch);
  return {{"launch", id.launch},
          {"kernel", launch.kernel},
          {"symbol", launch.symbol},
          {"workgroup", id.workgroup},
          {"wave", id.wave}};
}

Json instruction_to_json(const TracedInstruction& instruction) {
  Json json = {{"address", fmt::format("{:#x}", instruction.address)}, {"instruction", instruction.text}};
  if (!instruction.source.empty()) json["source"] = place_of(instruction.source);
  for (const SourceFrame& frame : instruction.source) {
    json["frames"].push_back({{"file", frame.file}, {"line", frame.line}, {"function", frame.function}});
  }
  return json;
}

Json hit_to_json(const Hit& hit, std::span<const Watch> watches) {
  Json json = instruction_to_json(hit.instruction);
  json["stores"] = hit.stores;
  json["values"] = Json::object();
  for (size_t index = 0; index < watches.size(); ++index) {
    const Watch& watch = watches[index];
    const auto words = hit.words[index].begin();
    for (uint32_t part = 0; part < watch.count; ++part) {
      json["values"][watch.name_of_part(part)] =
          watch.has_lanes() ? Json(std::vector(words + part * kLanes, words + (part + 1) * kLanes)) : Json(words[part]);
    }
  }
  return json;
}

}  // namespace

std::string describe(const TraceResult& result) {
  std::string text;
  if (const auto& subject = result.subject) {
    text += one_line(subject->summary) + '\n';
    if (subject->bytes) text += describe_stores(*subject, result.trace);
  }
  return result.request.wave ? text + describe_hits(result) : text;
}

Json trace_to_json(const TraceResult& result) {
  const auto& [subject, request, trace, lane] = result;
  Json json = Json::object();
  if (subject) json = {{"subject", subject->name}, {"summary", subject->summary}};
  if (subject && subject->bytes) {
    json["store_count"] = trace.store_count;
    json["stores"] = Json::array();
    for (const Store& store : trace.stores) {
      Json& entry = json["stores"].emplace_back(wave_to_json(store.by, trace));
      entry["lane"] = store.lane;
      entry.update(instruction_to_json(store.instruction));
      entry["device_address"] = fmt::format("{:#x}", store.address);
      if (const auto value = value_after(store, *subject)) entry["value"] = json_number(*value);
    }
  }
  if (request.wave) {
    json["followed"] = wave_to_json(*request.wave, trace);
    json["hit_count"] = trace.hit_count;
    json["hits"] = Json::array();
    for (const Hit& hit : trace.hits) json["hits"].push_back(hit_to_json(hit, request.watches));
  }
  return json;
}

}  // namespace attest::cli
