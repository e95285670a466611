#include "attest/kernels/executor/program.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "attest/kernels/executor/decoder.hpp"
#include "attest/kernels/executor/timing.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {
namespace {

void run_unmodelled(Wave& wave, const Instruction& instruction) {
  stop_unmodelled(wave.program->unmodelled[instruction.immediate]);
}

void run_off_the_end(Wave& /*wave*/, const Instruction& /*instruction*/) {
  throw Stop{Verdict::Fail, FaultKind::Crash, "the wave ran past the end of its code"};
}

const Opcode& unmodelled_opcode() {
  static const Opcode opcode{.run = Handler::same(run_unmodelled)};
  return opcode;
}

const Opcode& end_of_code() {
  static const Opcode opcode{.run = Handler::same(run_off_the_end), .traits = kEndsFlow};
  return opcode;
}

Instruction unmodelled(Program& program, const std::string& what) {
  program.unmodelled.push_back(what);
  return {.opcode = &unmodelled_opcode(), .immediate = static_cast<uint32_t>(program.unmodelled.size() - 1)};
}

void decode_range(const CodeFile& file, const Disassembler& disassembler, CodeRange range, Decoder& decoder,
                  Program& program) {
  uint32_t address = range.begin;
  while (address + 4 <= range.end) {
    const Disassembly disassembly = disassembler.at(file.memory, address);
    Instruction instruction;
    try {
      instruction = decoder.decode(disassembly);
    } catch (const NotModelled& lack) {
      instruction = unmodelled(program, lack.what());
    }
    instruction.address = address;
    instruction.size = disassembly.size;
    program.has_global_atomics |= instruction.opcode->is(kGlobalAtomic);
    program.instructions.push_back(instruction);
    address += disassembly.size;
  }
  // It takes the last instruction's address, which leaves the next function's own to that function.
  const uint32_t last = program.instructions.empty() ? range.begin : program.instructions.back().address;
  program.instructions.push_back({.opcode = &end_of_code(), .address = last});
}

void resolve_branches(Program& program) {
  for (Instruction& branch : program.instructions) {
    if (!branch.opcode->is(kBranches)) continue;
    const int64_t distance = 4 * int64_t{static_cast<int16_t>(branch.immediate)};
    if (const Instruction* target = program.find(branch.address + branch.size + distance)) {
      branch.offset = target - &branch - 1;
    } else {
      const Instruction stray = unmodelled(program, "a branch to an address at which no instruction starts");
      branch.opcode = stray.opcode;
      branch.immediate = stray.immediate;
    }
  }
}

// Padding and other dead code is left out, so that full coverage can be reached.
void number_blocks(Program& program, std::vector<size_t> leaders) {
  std::vector<Instruction>& code = program.instructions;
  std::vector<bool> reachable(code.size());
  std::vector<bool> leads(code.size());
  while (!leaders.empty()) {
    size_t at = leaders.back();
    leaders.pop_back();
    leads[at] = true;
    for (; !reachable[at] && code[at].opcode != &end_of_code(); ++at) {
      reachable[at] = true;
      const Opcode& opcode = *code[at].opcode;
      if (opcode.is(kBranches)) leaders.push_back(at + 1 + code[at].offset);
      if (opcode.is(kEndsFlow)) break;
      if (opcode.is(kBranches)) leads[at + 1] = true;
    }
  }
  for (size_t at = 0; at < code.size(); ++at) {
    if (reachable[at] && leads[at]) ++program.blocks;
    code[at].block = program.blocks - 1;
  }
  for (size_t at = 0; at < code.size(); ++at) {
    if (!reachable[at]) code[at].block = program.blocks;
  }
}

Program decode_program(const CodeFile& file, const Disassembler& disassembler, size_t index) {
  Program program{.kernel = file.kernels[index]};
  std::vector<CodeRange> ranges = file.function_code;
  ranges.push_back(file.kernel_code[index]);
  std::sort(ranges.begin(), ranges.end(), [](CodeRange a, CodeRange b) { return a.begin < b.begin; });
  Decoder decoder(program.kernel, program.constants);
  for (const CodeRange range : ranges) decode_range(file, disassembler, range, decoder, program);
  program.instructions.shrink_to_fit();
  resolve_branches(program);

  std::vector<size_t> entries;
  const auto add_entry = [&](uint32_t address) {
    if (const Instruction* entry = program.find(address)) entries.push_back(entry - program.instructions.data());
  };
  add_entry(program.kernel.entry);
  if (entries.empty()) program.kernel.unmodelled = "an entry point at which no instruction starts";
  for (const CodeRange range : file.function_code) add_entry(range.begin);
  number_blocks(program, entries);
  add_timing(program, find_architecture(file.arch)->id);
  return program;
}

LoadedCode decode_code(const CodeObject& object) {
  const CodeFile file = read_code_file(object.image);
  LoadedCode code{.arch = file.arch, .memory = file.memory, .mapped = SparseBuffer(file.memory.size(), 0)};
  if (!file.arch.starts_with("gfx")) return code;
  code.mapped.write(0, std::as_bytes(std::span(file.memory)));
  const Disassembler disassembler(file.arch);
  for (size_t index = 0; index < file.kernels.size(); ++index) {
    Program& program = code.programs.emplace_back(decode_program(file, disassembler, index));
    if (!program.kernel.symbol.starts_with(object.own_symbols)) continue;
    program.first_block = code.blocks;
    code.blocks += program.blocks;
  }
  return code;
}

}  // namespace

const Instruction* Program::find(uint64_t address) const {
  const auto found = std::partition_point(instructions.begin(), instructions.end(),
                                          [address](const Instruction& known) { return known.address < address; });
  return found != instructions.end() && found->address == address ? &*found : nullptr;
}

const Program* LoadedCode::find(const std::string& symbol) const {
  const auto found = std::find_if(programs.begin(), programs.end(),
                                  [&](const Program& program) { return program.kernel.symbol == symbol; });
  return found != programs.end() ? &*found : nullptr;
}

std::string LoadedCode::disassemble(uint32_t address) const {
  // Creating one costs far more than using it.
  thread_local std::map<std::string, Disassembler> disassemblers;
  return disassemblers.try_emplace(arch, arch).first->second.at(memory, address).text;
}

std::shared_ptr<const LoadedCode> load_code(const CodeObject& code) {
  if (code.hash.empty()) return std::make_shared<const LoadedCode>(decode_code(code));
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const LoadedCode>> cache;
  {
    const std::lock_guard lock(mutex);
    if (const auto found = cache.find(code.hash); found != cache.end()) return found->second;
  }
  // Decoded outside the lock: two threads may do the same work once, but neither stalls the others.
  auto loaded = std::make_shared<const LoadedCode>(decode_code(code));
  const std::lock_guard lock(mutex);
  return cache.try_emplace(code.hash, std::move(loaded)).first->second;
}

}  // namespace attest::executor
