#include "attest/kernels/rocm/mirror.hpp"

#include <cstring>

namespace attest::rocm {
namespace {

constexpr uint64_t kPage = SparseBuffer::kPageSize;
constexpr uint64_t kStep = 64 * kPage;

}  // namespace

SparseBuffer load_block(MemoryFile memory, const Block& block) {
  SparseBuffer bytes(block.size, block.poison);
  std::vector<std::byte> piece;
  memory.for_each_touched(block.address, block.address + block.size, [&](uint64_t begin, uint64_t end) {
    for (; begin < end; begin += piece.size()) {
      piece.resize(std::min(kStep, end - begin));
      memory.read(begin, piece.data(), piece.size());
      bytes.write(begin - block.address, piece);
    }
  });
  return bytes;
}

void store_block(MemoryFile memory, uint64_t address, const SparseBuffer& bytes, const SparseBuffer* before) {
  std::vector<std::byte> run;
  uint64_t run_end = 0;
  const auto flush = [&] {
    if (run.empty()) return;
    // The host's pages need not lie as the buffer's do.
    memory.poison_untouched(run_end - run.size(), run_end - run.size() + 1, bytes.poison());
    memory.poison_untouched(run_end - 1, run_end, bytes.poison());
    memory.write(run_end - run.size(), run.data(), run.size());
    run.clear();
  };
  for (const uint64_t page : bytes.touched_pages()) {
    const std::span content(bytes.find_page(page), std::min(kPage, bytes.size() - page * kPage));
    const std::byte* old = before != nullptr ? before->find_page(page) : nullptr;
    if (old != nullptr && std::memcmp(old, content.data(), content.size()) == 0) continue;
    if (address + page * kPage != run_end || run.size() >= kStep) flush();
    run.insert(run.end(), content.begin(), content.end());
    run_end = address + page * kPage + content.size();
  }
  flush();
}

void Mirror::add_writable(Binding binding, const Block& block) {
  SparseBuffer bytes = load_block(memory_, block);
  binding.bytes = &writable_.emplace_back(bytes, std::move(bytes)).first;
  bindings_.push_back(std::move(binding));
}

void Mirror::add(Binding binding) {
  if (!binding.writable) return bindings_.push_back(std::move(binding));
  add_writable(binding, {*binding.address, binding.bytes->size(), binding.bytes->poison()});
}

void Mirror::add(const Block& block, BufferId id) {
  add_writable({.id = id, .name = "an allocation", .writable = true, .address = block.address}, block);
}

void Mirror::store() const {
  auto buffers = writable_.begin();
  for (const Binding& binding : bindings_) {
    if (!binding.writable) continue;
    store_block(memory_, *binding.address, buffers->first, &buffers->second);
    ++buffers;
  }
}

}  // namespace attest::rocm
