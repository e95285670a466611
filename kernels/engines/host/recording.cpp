#include "attest/kernels/engines/host/recording.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "attest/kernels/rocm/mirror.hpp"

namespace attest::host {
namespace {

// A launcher may point a little outside a buffer, and let the kernel add the rest.
constexpr uint64_t kSlack = 1 << 20;
constexpr uint64_t kMostBytesFilled = 1 << 20;

bool is_near(uint64_t address, uint64_t base, uint64_t size) { return address - (base - kSlack) <= size + 2 * kSlack; }

}  // namespace

std::vector<RoutedKernel> Recording::kernels() const {
  std::vector<RoutedKernel> kernels;
  kernels.reserve(kernels_.size());
  for (const auto& [size, kernel] : kernels_) kernels.push_back(kernel);
  const auto largest = std::ranges::max_element(kernels_, {}, [](const auto& each) { return each.first; });
  if (largest == kernels_.end()) return kernels;
  const auto main = kernels.begin() + (largest - kernels_.begin());
  std::rotate(kernels.begin(), main, main + 1);
  return kernels;
}

void Recording::add_kernel(RoutedKernel kernel, size_t size) {
  const auto is_same = [&](const auto& each) {
    return each.second.name == kernel.name && each.second.hash == kernel.hash;
  };
  if (std::ranges::none_of(kernels_, is_same)) kernels_.emplace_back(size, std::move(kernel));
}

std::optional<PointerArgument> Recording::locate(const rocm::Caller& caller, uint64_t address) {
  if (address < rocm::kMemoryBegin || address >= rocm::kMemoryEnd) return std::nullopt;
  for (const Binding& tensor : tensors()) {
    if (is_near(address, *tensor.address, tensor.bytes->size()))
      return PointerArgument{0, tensor.id, static_cast<int64_t>(address - *tensor.address)};
  }
  for (const rocm::Block& block : caller.blocks) {
    if (!is_near(address, block.address, block.size)) continue;
    const size_t position = scratch_positions_.try_emplace(block.serial, plan_.scratch.size()).first->second;
    plan_.scratch.resize(scratch_positions_.size());
    plan_.scratch[position] = {"an allocation", rocm::load_block(caller.memory, block)};
    return PointerArgument{0, BufferId::scratch(position), static_cast<int64_t>(address - block.address)};
  }
  return std::nullopt;
}

void Recording::take_launch(const rocm::Caller& caller, const Launch& launch) {
  add_kernel({launch.code->name, launch.code->hash}, launch.code->image.size());
  Launch& kept = plan_.launches.emplace_back(launch);
  for (size_t position = 0; position + sizeof(uint64_t) <= kept.arguments.size(); position += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &kept.arguments[position], sizeof word);
    if (auto pointer = locate(caller, word)) {
      pointer->position = position;
      kept.pointers.push_back(*pointer);
      std::memset(&kept.arguments[position], 0, sizeof word);
    }
  }
}

// In a step's text, @ and a decimal number is an address.
bool Recording::take_step(const rocm::Caller& caller, const nlohmann::json& step) {
  if (const auto kernel = step.find("kernel"); kernel != step.end()) {
    add_kernel({kernel->at("name"), kernel->at("hash")}, kernel->at("size"));
  }
  const std::string text = step.at("text");
  HostStep& kept = plan_.host_steps.emplace_back(HostStep{plan_.launches.size()});
  for (const char *next = text.data(), *end = next + text.size(); next != end;) {
    uint64_t address = 0;
    const char* after = *next == '@' ? std::from_chars(next + 1, end, address).ptr : next + 1;
    const auto pointer = locate(caller, address);
    kept.text += pointer ? describe(*pointer) : std::string(next, after);
    next = after;
  }
  std::ranges::replace(kept.text, ' ', '_');
  return step.value("bytes", uint64_t{0}) <= kMostBytesFilled;
}

}  // namespace attest::host
