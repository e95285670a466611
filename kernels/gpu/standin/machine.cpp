#include "attest/kernels/gpu/standin/machine.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "attest/kernels/executor/code_file.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::standin {
namespace {

// HIP takes an image without its size. Linkers put the section headers last.
std::string copy_of_elf(const void* image) {
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) throw InputError("the image is not an ELF code object");
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return {static_cast<const char*>(image), header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize};
}

std::string chosen_arch() {
  const char* arch = std::getenv("ATTEST_STANDIN_ARCH");
  return arch != nullptr && *arch != '\0' ? arch : "gfx942";
}

}  // namespace

Module::Module(const void* image, const std::string& arch) : Module(copy_of_elf(image), arch) {}

Module::Module(std::string image, const std::string& arch) {
  const executor::CodeFile file = executor::read_code_file(image);
  if (file.arch != arch) throw InputError(fmt::format("the code object is for {}, not {}", file.arch, arch));
  const std::string hash = Hasher().add(image).hex();
  const auto code = std::make_shared<const CodeObject>(CodeObject{hash, std::move(image), hash});
  for (const executor::KernelInfo& kernel : file.kernels) functions_[kernel.symbol] = {code, kernel.symbol};
}

Function* Module::find(const std::string& symbol) {
  const auto found = functions_.find(symbol);
  return found != functions_.end() ? &found->second : nullptr;
}

Machine::Machine() : arch_(chosen_arch()), executor_(open_device("cpu", arch_)) {
  for (SparseBuffer& block : blocks_) {
    bindings_.push_back({BufferId::scratch(bindings_.size()), fmt::format("block {}", bindings_.size()), &block, true});
  }
  const RunOptions options;
  const executor::AddressSpace space(bindings_, options.placement, options.seed);
  for (const Binding& binding : bindings_) bases_.push_back(space.find(binding.id)->base);
}

std::optional<uint64_t> Machine::allocate(uint64_t bytes) {
  const auto free = std::find_if(blocks_.begin(), blocks_.end(), [](const auto& block) { return block.size() == 0; });
  if (free == blocks_.end() || bytes > SparseBuffer::kMaxSize) return std::nullopt;
  *free = SparseBuffer(bytes);
  return bases_[free - blocks_.begin()];
}

bool Machine::release(uint64_t address) {
  const size_t index = std::find(bases_.begin(), bases_.end(), address) - bases_.begin();
  if (index == bases_.size() || blocks_[index].size() == 0) return false;
  blocks_[index] = SparseBuffer();
  return true;
}

std::optional<Location> Machine::locate(uint64_t address, uint64_t bytes) {
  for (size_t index = 0; index < blocks_.size(); ++index) {
    const uint64_t offset = address - bases_[index];
    if (offset >= blocks_[index].size()) continue;
    if (bytes > blocks_[index].size() - offset) throw std::out_of_range("the bytes run past the end of their block");
    return Location{&blocks_[index], offset};
  }
  return std::nullopt;
}

std::optional<Diagnostic> Machine::run(const Launch& launch) {
  std::optional<Diagnostic> gravest;
  for (const Diagnostic& found : executor_->run(bindings_, {&launch, 1}, {}).diagnostics) {
    const std::string site = found.address ? fmt::format(" at {:#x}, {}", *found.address, found.instruction) : "";
    fmt::print(stderr, "attest stand-in: {} {} in {}{}: {}\n", name_of(found.verdict), name_of(found.kind),
               launch.symbol, site, found.message);
    if (found.verdict != Verdict::Hazard && (!gravest || found.verdict < gravest->verdict)) gravest = found;
  }
  return gravest;
}

}  // namespace attest::standin
