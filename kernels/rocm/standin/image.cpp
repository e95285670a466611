#include "attest/kernels/rocm/standin/image.hpp"

#include <elf.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "attest/kernels/code_image.hpp"

namespace attest::standin {
namespace {

constexpr uint64_t kMaxImageBytes = uint64_t{1} << 30;

// All that can be read from `start` on, so that a damaged header does not lead into unmapped memory.
std::string_view readable_from(const void* start) {
  const auto first = reinterpret_cast<uintptr_t>(start);
  uintptr_t end = first;
  std::ifstream maps("/proc/self/maps");
  uintptr_t low = 0;
  uintptr_t high = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> low >> dash >> high >> std::ws, rest) && low <= end;) {
    if (rest.starts_with('r')) end = std::max(end, high);
  }
  return {static_cast<const char*>(start), std::min<uint64_t>(end - first, kMaxImageBytes)};
}

// Zeros past the end.
template <class T>
T read_at(std::string_view bytes, uint64_t offset) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, std::min<uint64_t>(offset, bytes.size()));
  return value;
}

// Linkers put the section headers last.
uint64_t elf_size(std::string_view bytes) {
  const auto header = read_at<Elf64_Ehdr>(bytes, 0);
  return header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize;
}

uint64_t plain_bundle_size(std::string_view bytes) {
  struct Entry {
    uint64_t offset, size, name_bytes;
  };
  uint64_t position = kPlainBundleMagic.size() + sizeof(uint64_t);
  uint64_t end = 0;
  for (auto left = read_at<uint64_t>(bytes, kPlainBundleMagic.size()); left > 0 && position < bytes.size(); --left) {
    const auto entry = read_at<Entry>(bytes, position);
    position += sizeof entry + std::min(entry.name_bytes, kMaxImageBytes);
    end = std::max(end, entry.offset + entry.size);
  }
  return std::max(position, end);
}

uint64_t compressed_bundle_size(std::string_view bytes) {
  constexpr uint64_t kSizeOffset = 8;
  const auto version = read_at<uint16_t>(bytes, kCompressedBundleMagic.size());
  if (version == 1) {
    throw std::runtime_error("a compressed offload bundle of version 1 does not give its size; use hipModuleLoad");
  }
  return version == 2 ? read_at<uint32_t>(bytes, kSizeOffset) : read_at<uint64_t>(bytes, kSizeOffset);
}

uint64_t size_of(std::string_view bytes) {
  if (bytes.starts_with(kElfMagic)) return elf_size(bytes);
  if (bytes.starts_with(kPlainBundleMagic)) return plain_bundle_size(bytes);
  if (bytes.starts_with(kCompressedBundleMagic)) return compressed_bundle_size(bytes);
  throw std::runtime_error("the image is neither an ELF code object nor an offload bundle");
}

}  // namespace

std::string image_at(const void* image) {
  const std::string_view bytes = readable_from(image);
  return std::string(bytes.substr(0, size_of(bytes)));
}

}  // namespace attest::standin
