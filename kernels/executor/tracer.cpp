#include "attest/kernels/executor/tracer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "attest/kernels/executor/workgroup.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::executor {
namespace {

TracedInstruction current_instruction(const Wave& wave) {
  const Dispatch& dispatch = wave.group->dispatch();
  const uint32_t address = wave.current->address;
  return {address, dispatch.code->disassemble(address), source_at(*dispatch.launch->code, address)};
}

bool comes_from(const Breakpoint& breakpoint, const SourceChain& chain) {
  return std::ranges::any_of(chain, [&](const SourceFrame& frame) {
    return frame.line == breakpoint.line && ("/" + frame.file).ends_with("/" + breakpoint.file);
  });
}

std::vector<bool> find_stops(const Dispatch& dispatch, std::span<const Breakpoint> breakpoints) {
  const std::vector<Instruction>& code = dispatch.program->instructions;
  const CodeObject& object = *dispatch.launch->code;
  std::vector<bool> stops(code.size());
  for (const Breakpoint& breakpoint : breakpoints) {
    const bool is_line = !breakpoint.file.empty();
    bool found = false;
    bool was_inside = false;
    for (size_t at = 0; at < code.size(); ++at) {
      const uint32_t address = code[at].address;
      const bool is_inside = is_line ? comes_from(breakpoint, source_at(object, address))
                                     : breakpoint.first <= address && address <= breakpoint.last;
      const bool continues = is_line && was_inside && code[at].block == code[at - 1].block;
      if (is_inside && !continues) stops[at] = found = true;
      was_inside = is_inside;
    }
    if (found) continue;
    throw InputError(fmt::format("{} has no instruction at {}{}", object.name, breakpoint.name,
                                 is_line && !has_source_lines(object) ? "; it was compiled without -g" : ""));
  }
  return stops;
}

void check_watch(const Watch& watch, const Dispatch& dispatch) {
  const KernelInfo& kernel = dispatch.program->kernel;
  const auto require = [&](uint64_t end, int64_t limit, std::string_view unit) {
    if (std::cmp_less_equal(end, limit)) return;
    throw InputError(fmt::format("{} has no {}: it has {} {}", dispatch.launch->code->name, watch.name, limit, unit));
  };
  const int vectors = std::min(kernel.accum_offset, kernel.vector_registers);
  if (watch.kind == Watch::Kind::Vector)
    require(watch.first + watch.count, kernel.vector_registers, "vector registers");
  if (watch.kind == Watch::Kind::Accumulator)
    require(watch.first + watch.count, kernel.vector_registers - vectors, "AGPRs");
  if (watch.kind == Watch::Kind::Lds)
    require(uint64_t{watch.first} + 4 * watch.count, dispatch.lds_bytes, "bytes of LDS");
}

std::vector<uint32_t> read_watch(const Watch& watch, Wave& wave) {
  const auto copy = [&](const void* from) {
    std::vector<uint32_t> words(watch.count * (watch.has_lanes() ? kLanes : 1));
    std::memcpy(words.data(), from, 4 * words.size());
    return words;
  };
  switch (watch.kind) {
    case Watch::Kind::Vector:
      return copy(&wave.v[watch.first]);
    case Watch::Kind::Accumulator:
      return copy(&wave.v[wave.program->kernel.accum_offset + watch.first]);
    case Watch::Kind::Scalar:
      return copy(&wave.s[watch.first]);
    case Watch::Kind::Exec:
      return copy(&wave.s[kExec]);
    case Watch::Kind::Vcc:
      return copy(&wave.s[kVcc]);
    case Watch::Kind::M0:
      return copy(&wave.s[kM0]);
    case Watch::Kind::Lds:
      return copy(&wave.group->lds()[watch.first]);
    case Watch::Kind::Scc:
      break;
  }
  return {wave.scc ? 1U : 0U};
}

}  // namespace

void Tracer::begin(std::span<const Launch> launches) {
  launches_ = launches;
  first_launch_ = trace_.launches.size();
  for (const Launch& launch : launches) trace_.launches.push_back({launch.code->name, launch.symbol});
}

WaveId Tracer::id_of(const Wave& wave) const {
  return {first_launch_ + (wave.group->dispatch().launch - launches_.data()), wave.group->id(), wave.index};
}

void Tracer::settle_stores() {
  if (written_ == nullptr) return;
  uint64_t bits = 0;
  written_->read(request_.bytes->offset, std::as_writable_bytes(std::span(&bits, 1)).first(request_.bytes->count));
  for (Store& store : trace_.stores) store.after = store.after.value_or(bits);
  written_ = nullptr;
}

void Tracer::before(Wave& wave) {
  settle_stores();
  is_at_hit_ = false;
  if (!request_.wave || id_of(wave) != *request_.wave) return;
  if (!trace_.wave_ran) {
    for (const Watch& watch : request_.watches) check_watch(watch, wave.group->dispatch());
    stops_ = find_stops(wave.group->dispatch(), request_.breakpoints);
    trace_.wave_ran = true;
  }
  if (!stops_[wave.current - wave.program->instructions.data()] || trace_.hit_count++ >= request_.max_hits) return;
  Hit hit{current_instruction(wave), wave.exec()};
  for (const Watch& watch : request_.watches) hit.words.push_back(read_watch(watch, wave));
  trace_.hits.push_back(std::move(hit));
  is_at_hit_ = true;
}

void Tracer::writes(Wave& wave, int lane, uint64_t address, uint32_t bytes) {
  if (!request_.bytes) return;
  const WatchedBytes& watched = *request_.bytes;
  const Region* region = wave.group->dispatch().space->near(address);
  const Binding* binding = region != nullptr ? region->binding : nullptr;
  if (watched.buffer != (binding != nullptr ? std::optional(binding->id) : std::nullopt)) return;
  if (binding != nullptr) {
    const auto offset = static_cast<int64_t>(address - region->base);
    if (offset + bytes <= watched.offset || watched.offset + watched.count <= offset) return;
    if (watched.offset >= 0 && std::cmp_less_equal(watched.offset + watched.count, region->size())) {
      written_ = region->bytes;
    }
  }
  if (is_at_hit_) trace_.hits.back().stores = true;
  if (++trace_.store_count > std::max<size_t>(request_.max_stores, 1)) trace_.stores.pop_back();
  trace_.stores.push_back({id_of(wave), lane, current_instruction(wave), address});
}

}  // namespace attest::executor
