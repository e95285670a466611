#include "attest/kernels/gpu/standin/image.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::standin {
namespace {

// All that can be read from `start` on, so that a damaged header leads to an error and not into unmapped memory.
std::string_view readable_from(const void* start) {
  const auto first = reinterpret_cast<uintptr_t>(start);
  uintptr_t end = first;
  std::istringstream maps(read_file("/proc/self/maps"));
  uintptr_t low = 0;
  uintptr_t high = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> low >> dash >> high >> std::ws, rest) && low <= end;) {
    if (rest.starts_with('r')) end = std::max(end, high);
  }
  return {static_cast<const char*>(start), end - first};
}

// Linkers put the section headers last.
std::string copy_of_elf(std::string_view bytes) {
  Elf64_Ehdr header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  const uint64_t table = uint64_t{header.e_shnum} * header.e_shentsize;
  if (header.e_shoff > bytes.size() || table > bytes.size() - header.e_shoff) {
    throw InputError("the code object's section headers lie past its end");
  }
  return std::string(bytes.substr(0, header.e_shoff + table));
}

}  // namespace

std::string code_at(const void* image, const std::string& arch) {
  const std::string_view bytes = readable_from(image);
  if (bytes.starts_with(kElfMagic)) return copy_of_elf(bytes);
  if (!is_offload_bundle(bytes)) throw InputError("the image is neither an ELF code object nor an offload bundle");
  if (bytes.starts_with(std::string(kCompressedBundleMagic) + '\1')) {
    throw InputError("a compressed offload bundle of version 1 does not give its size; load it with hipModuleLoad");
  }
  return executor::unbundle(bytes, arch);
}

}  // namespace attest::standin
