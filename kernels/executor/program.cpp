#include "attest/kernels/executor/program.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/executor/basic_blocks.hpp"
#include "attest/kernels/executor/decoder.hpp"
#include "attest/kernels/executor/late_loads.hpp"
#include "attest/kernels/executor/offload_bundle.hpp"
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

void number_blocks(Program& program, std::span<const CodeRange> blocks) {
  program.blocks = blocks.size();
  size_t block = 0;
  for (Instruction& instruction : program.instructions) {
    while (block < blocks.size() && blocks[block].end <= instruction.address) ++block;
    const bool is_inside = block < blocks.size() && blocks[block].begin <= instruction.address;
    instruction.block = is_inside && instruction.opcode != &end_of_code() ? block : program.blocks;
  }
}

Program decode_program(const CodeFile& file, const Disassembler& disassembler, size_t index) {
  Program program{.kernel = file.kernels[index]};
  Decoder decoder(program.kernel, program.constants);
  for (const CodeRange range : code_of(file, index)) decode_range(file, disassembler, range, decoder, program);
  program.instructions.shrink_to_fit();
  resolve_branches(program);

  if (program.find(program.kernel.entry) == nullptr) {
    program.kernel.unmodelled = "an entry point at which no instruction starts";
  }
  number_blocks(program, basic_blocks(file, index));
  add_timing(program, find_architecture(file.arch)->id);
  delay_late_loads(program);
  return program;
}

// Creating one costs far more than using it.
const Disassembler& disassembler_for(const std::string& arch) {
  thread_local std::map<std::string, Disassembler> disassemblers;
  return disassemblers.try_emplace(arch, arch).first->second;
}

std::shared_ptr<const LoadedCode> read_code(const CodeObject& code, std::string_view arch) {
  return std::make_shared<const LoadedCode>(
      is_offload_bundle(code.image) ? read_code_file(unbundle(code.image, arch)) : read_code_file(code.image),
      code.own_symbols);
}

}  // namespace

const Instruction* Program::find(uint64_t address) const {
  const auto found = std::partition_point(instructions.begin(), instructions.end(),
                                          [address](const Instruction& known) { return known.address < address; });
  return found != instructions.end() && found->address == address ? &*found : nullptr;
}

LoadedCode::LoadedCode(CodeFile file, std::string_view own_symbols)
    : CodeFile(std::move(file)), mapped(memory.size(), 0) {
  if (find_architecture(arch) == nullptr) {
    kernels.clear();
    return;
  }
  mapped.write(0, std::as_bytes(std::span(memory)));
  slots_ = std::vector<Slot>(kernels.size());
  for (size_t kernel = 0; kernel < kernels.size(); ++kernel) {
    if (!kernels[kernel].symbol.starts_with(own_symbols)) continue;
    slots_[kernel].first_block = blocks;
    blocks += basic_blocks(*this, kernel).size();
  }
}

const Program& LoadedCode::program(size_t kernel) const {
  Slot& slot = slots_[kernel];
  std::call_once(slot.decoded, [&] {
    slot.program = decode_program(*this, disassembler_for(arch), kernel);
    slot.program.first_block = slot.first_block;
  });
  return slot.program;
}

const Program* LoadedCode::find(const std::string& symbol) const {
  const auto found = std::ranges::find(kernels, symbol, &KernelInfo::symbol);
  return found != kernels.end() ? &program(found - kernels.begin()) : nullptr;
}

std::vector<const Program*> LoadedCode::programs() const {
  std::vector<const Program*> all(kernels.size());
  for (size_t kernel = 0; kernel < all.size(); ++kernel) all[kernel] = &program(kernel);
  return all;
}

std::string LoadedCode::disassemble(uint32_t address) const { return disassembler_for(arch).at(memory, address).text; }

std::shared_ptr<const LoadedCode> load_code(const CodeObject& code, std::string_view arch) {
  if (code.hash.empty()) return read_code(code, arch);
  const std::string key = is_offload_bundle(code.image) ? code.hash + std::string(arch) : code.hash;
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const LoadedCode>> cache;
  {
    const std::lock_guard lock(mutex);
    if (const auto found = cache.find(key); found != cache.end()) return found->second;
  }
  // Read outside the lock: two threads may do the same work once, but neither stalls the others.
  auto loaded = read_code(code, arch);
  const std::lock_guard lock(mutex);
  return cache.try_emplace(key, std::move(loaded)).first->second;
}

}  // namespace attest::executor
