#include "attest/kernels/executor/late_loads.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {
namespace {

void run_as_usual(Wave& wave, const Instruction& instruction) {
  find_opcode(instruction.opcode->name)->run[wave.level](wave, instruction);
}

bool reads(const Instruction& instruction, const Operand& operand) {
  return std::ranges::any_of(instruction.src, [&](const Operand& source) { return source.overlaps(operand); });
}

void keep_old_values(Wave& wave, const Instruction& load) {
  const Row* const rows = wave.rows(load.dst[0]);
  wave.old_values.emplace_back(load.dst[0], std::vector(rows, rows + load.dst[0].count));
  run_as_usual(wave, load);
}

void use_old_values(Wave& wave, const Instruction& product) {
  const auto exchange = [&] {
    for (auto& [operand, rows] : wave.old_values) {
      if (reads(product, operand)) std::ranges::swap_ranges(rows, std::span(wave.rows(operand), rows.size()));
    }
  };
  exchange();
  run_as_usual(wave, product);
  exchange();
  std::erase_if(wave.old_values, [&](const auto& each) { return reads(product, each.first); });
}

template <void (*kRun)(Wave&, const Instruction&)>
void wrap(Instruction& instruction) {
  static std::mutex mutex;
  static std::map<std::string, Opcode> wrapped;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = wrapped.try_emplace(instruction.opcode->name, *instruction.opcode);
  if (is_new) entry->second.run = Handler::same(kRun);
  instruction.opcode = &entry->second;
}

// The first instruction to touch the load's destination, if it is a product that comes too soon.
Instruction* early_product(const Instruction& load, std::span<Instruction> following) {
  int64_t slots = 0;
  for (Instruction& next : following) {
    const std::string& name = next.opcode->name;
    if (slots >= kLdsLatency || next.block != load.block || name == "s_waitcnt" || name == "s_barrier") break;
    if (next.dst[0].overlaps(load.dst[0]) || next.dst[1].overlaps(load.dst[0])) break;
    if (reads(next, load.dst[0])) return next.opcode->unit == Unit::Matrix ? &next : nullptr;
    slots += next.slots;
  }
  return nullptr;
}

}  // namespace

void delay_late_loads(Program& program) {
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    Instruction& load = program.instructions[index];
    if (load.opcode->unit != Unit::Lds || !load.dst[0].is_vector()) continue;
    if (Instruction* product = early_product(load, std::span(program.instructions).subspan(index + 1))) {
      wrap<keep_old_values>(load);
      wrap<use_old_values>(*product);
    }
  }
}

}  // namespace attest::executor
