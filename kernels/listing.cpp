#include "attest/kernels/listing.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include <map>

#include "attest/kernels/executor/program.hpp"
#include "attest/reference/support/error.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
Listing list_code(const CodeObject& code, std::string_view arch) {
  std::shared_ptr<const executor::LoadedCode> loaded;
  try {
    loaded = executor::load_code(code, arch);
  } catch (const InputError&) {
    return {};
  }
  // Kernels share the functions that they call, and the mark at a function's end shares an address.
  std::map<uint64_t, ListedInstruction> by_address;
  for (const executor::KernelInfo& kernel : loaded->kernels) {
    if (!kernel.symbol.starts_with(code.own_symbols)) continue;
    const executor::Program& program = *loaded->find(kernel.symbol);
    for (const executor::Instruction& instruction : program.instructions) {
      ListedInstruction listed{instruction.address, loaded->disassemble(instruction.address)};
      if (program.first_block && instruction.block < program.blocks)
        listed.block = *program.first_block + instruction.block;
      if (instruction.opcode->is(executor::kBranches)) {
        listed.text.resize(listed.text.find(' '));
        listed.target = (&instruction)[1 + instruction.offset].address;
      }
      by_address.try_emplace(instruction.address, std::move(listed));
    }
  }
  Listing listing;
  listing.reserve(by_address.size());
  for (auto& [address, listed] : by_address) listing.push_back(std::move(listed));
  return listing;
}
#else
Listing list_code(const CodeObject& /*code*/, std::string_view /*arch*/) { return {}; }
#endif

}  // namespace attest
