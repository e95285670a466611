#include "attest/kernels/engines/host/execution.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "attest/kernels/engines/exec/tensor_files.hpp"
#include "attest/kernels/rocm/mirror.hpp"

namespace attest::host {
namespace {

constexpr uint64_t kPage = SparseBuffer::kPageSize;
constexpr double kMostWorkgroups = 0x1p20;
constexpr uint64_t kMostBytesFilled = uint64_t{1} << 30;

// The host reads a gap that nobody had touched as zeros, and leaves a page of them behind.
bool has_changed(const SparseBuffer& before, const SparseBuffer& after) {
  return std::ranges::any_of(before.touched_pages(), [&](uint64_t page) {
    return std::memcmp(before.find_page(page), after.find_page(page), std::min(kPage, before.size() - page * kPage)) !=
           0;
  });
}

}  // namespace

void Execution::begin(const rocm::Caller& caller) {
  for (const Binding& tensor : tensors()) {
    SparseBuffer& bytes = *tensor.bytes;
    rocm::store_block(caller.memory, *tensor.address, bytes);
    const std::vector<uint64_t> pages = exec::pages_to_share(bytes, tensor.writable ? tensor.layout : nullptr);
    for (auto first = pages.begin(); first != pages.end();) {
      const auto last = std::min(
          std::adjacent_find(first, pages.end(), [](uint64_t a, uint64_t b) { return b != a + 1; }), pages.end() - 1);
      caller.memory.poison_untouched(*tensor.address + *first * kPage,
                                     *tensor.address + std::min((*last + 1) * kPage, bytes.size()), bytes.poison());
      first = last + 1;
    }
  }
}

uint64_t Execution::poison(const std::string& like) const {
  if (like != "input") return like == "output" ? poison_ : 0;
  return std::ranges::find(tensors(), name_of(Port::K), &Binding::name)->bytes->poison();
}

void Execution::take_launch(const rocm::Caller& caller, const Launch& launch) {
  code_[launch.code->name] = launch.code;
  if (launch.workgroups.empty() && 1.0 * launch.grid[0] * launch.grid[1] * launch.grid[2] > kMostWorkgroups) {
    give_up(fmt::format("{} is launched with over 2^20 workgroups", launch.code->name));
    is_stopped_ = true;
  }
  if (is_stopped_) return;
  rocm::Mirror mirror(caller.memory);
  for (const Binding& tensor : tensors()) mirror.add(tensor);
  for (const rocm::Block& block : caller.blocks) mirror.add(block, BufferId::scratch(block.serial));
  is_stopped_ = !launcher_(mirror.bindings(), {&launch, 1});
  mirror.store();
}

bool Execution::take_step(const rocm::Caller& /*caller*/, const nlohmann::json& step) {
  if (step.value("bytes", uint64_t{0}) <= kMostBytesFilled) return true;
  give_up("the library fills or copies over 1 GiB at once");
  return false;
}

void Execution::end(const rocm::Caller& caller) {
  for (const Binding& tensor : tensors()) {
    SparseBuffer after =
        rocm::load_block(caller.memory, {*tensor.address, tensor.bytes->size(), tensor.bytes->poison()});
    if (tensor.writable) {
      *tensor.bytes = std::move(after);
    } else if (has_changed(*tensor.bytes, after)) {
      diagnostics_.push_back({.kind = FaultKind::StrayWrite,
                              .message = fmt::format("the host code writes to {}, which is an input", tensor.name),
                              .buffer = tensor.id});
    }
  }
}

}  // namespace attest::host
