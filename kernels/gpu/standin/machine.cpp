#include "attest/kernels/gpu/standin/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/executor/code_file.hpp"
#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/kernels/source_lines.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::standin {
namespace {

using executor::AddressSpace;

constexpr uint64_t kSmallestRoom = uint64_t{16} << 20;

std::string chosen_arch() {
  const char* arch = std::getenv("ATTEST_STANDIN_ARCH");
  return arch != nullptr && *arch != '\0' ? arch : "gfx942";
}

}  // namespace

Module::Module(std::string image, const std::string& arch) {
  if (is_offload_bundle(image)) image = executor::unbundle(image, arch);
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

Machine::Machine() : arch_(chosen_arch()), executor_(open_device("cpu", arch_)), space_({}, {}, RunOptions().seed) {
  bindings_.reserve(AddressSpace::kMaxBindings);  // space_ points into it
  while (bindings_.size() < AddressSpace::kWideBindings) {
    free_wide_.insert(bindings_.size());
    add_place(Binding().alignment);
  }
}

void Machine::add_place(uint64_t alignment) {
  const size_t index = bindings_.size();
  bindings_.push_back(
      {BufferId::scratch(index), fmt::format("block {}", index), &blocks_.emplace_back(), true, alignment});
  bases_.push_back(space_.add(bindings_.back()));
}

std::optional<size_t> Machine::take_place(uint64_t room) {
  if (!free_wide_.empty()) return free_wide_.extract(free_wide_.begin()).value();
  if (const auto free = free_packed_.lower_bound(room); free != free_packed_.end()) {
    return free_packed_.extract(free).mapped();
  }
  if (bindings_.size() == AddressSpace::kMaxBindings) return std::nullopt;
  try {
    add_place(room);
  } catch (const Unsupported&) {
    bindings_.pop_back();
    blocks_.pop_back();
    return std::nullopt;
  }
  return bindings_.size() - 1;
}

std::optional<uint64_t> Machine::allocate(uint64_t bytes) {
  if (bytes > SparseBuffer::kMaxSize) return std::nullopt;
  const auto index = take_place(std::bit_ceil(std::max(bytes, kSmallestRoom)));
  if (!index) return std::nullopt;
  blocks_[*index] = SparseBuffer(bytes);
  return bases_[*index];
}

const executor::Region* Machine::block_at(uint64_t address) const {
  const executor::Region* region = space_.near(address);
  return region != nullptr && address - region->base < region->size() ? region : nullptr;
}

bool Machine::release(uint64_t address) {
  const executor::Region* region = block_at(address);
  if (region == nullptr || region->base != address) return false;
  const auto index = static_cast<size_t>(region->binding->id.index);
  blocks_[index] = SparseBuffer();
  if (index < AddressSpace::kWideBindings) {
    free_wide_.insert(index);
  } else {
    free_packed_.emplace(region->binding->alignment, index);
  }
  return true;
}

std::optional<Location> Machine::locate(uint64_t address, uint64_t bytes) {
  const executor::Region* region = block_at(address);
  if (region == nullptr) return std::nullopt;
  const uint64_t offset = address - region->base;
  if (bytes > region->size() - offset) throw std::out_of_range("the bytes run past the end of their block");
  return Location{region->binding->bytes, offset};
}

std::optional<Diagnostic> Machine::run(const Launch& launch) {
  std::optional<Diagnostic> gravest;
  for (const Diagnostic& found : executor_->run(bindings_, {&launch, 1}, {}).diagnostics) {
    const std::string site = found.address ? fmt::format(" at {:#x}, {}", *found.address, found.instruction) : "";
    fmt::print(stderr, "attest stand-in: {} {} in {}{}: {}\n{}", name_of(found.verdict), name_of(found.kind),
               launch.symbol, site, found.message,
               found.address ? describe(source_at(*launch.code, *found.address)) : "");
    if (found.verdict != Verdict::Hazard && (!gravest || found.verdict < gravest->verdict)) gravest = found;
  }
  return gravest;
}

}  // namespace attest::standin
