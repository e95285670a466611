#include "attest/kernels/executor/offload_bundle.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/OffloadBundle.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/MD5.h>

#include <algorithm>
#include <vector>

#include "attest/kernels/code_image.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::executor {
namespace {

using llvm::object::CompressedOffloadBundle;
using llvm::object::OffloadBundleEntry;

constexpr size_t kMaxIndexBytes = 64 << 10;  // the list of entries; each takes about 60

[[noreturn]] void damaged(std::string_view cause) {
  throw InputError(fmt::format("the offload bundle is damaged: {}", cause));
}

template <class T>
T checked(llvm::Expected<T> value) {
  if (!value) damaged(llvm::toString(value.takeError()));
  return std::move(*value);
}

std::unique_ptr<llvm::MemoryBuffer> decompress(std::string_view bundle) {
  // LLVM takes the first eight bytes and the version on trust, and does not compare the hash.
  if (bundle.size() < 8) damaged("its header is cut short");
  const uint16_t version = llvm::support::endian::read16le(&bundle[kCompressedBundleMagic.size()]);
  if (version < 1 || version > 3) {
    throw InputError(fmt::format("the compressed offload bundle has version {}; attest reads 1 to 3", version));
  }
  const auto header = checked(CompressedOffloadBundle::CompressedBundleHeader::tryParse(bundle));
  if (header.UncompressedFileSize > kMaxBundleBytes) {
    throw InputError(fmt::format("the offload bundle expands to {} bytes, above the limit of {}",
                                 header.UncompressedFileSize, kMaxBundleBytes));
  }
  if (header.FileSize > bundle.size()) damaged(fmt::format("it has {} bytes of {}", bundle.size(), *header.FileSize));
  auto plain = checked(CompressedOffloadBundle::decompress(*llvm::MemoryBuffer::getMemBuffer(bundle, "", false)));
  if (llvm::MD5Hash(plain->getBuffer()) != header.Hash) damaged("its content does not match its hash");
  return plain;
}

// Such as "gfx942:xnack-", from "hipv4-amdgcn-amd-amdhsa--gfx942:xnack-". Empty unless the entry is for an AMD GPU.
llvm::StringRef target_of(const OffloadBundleEntry& entry) {
  const llvm::StringRef rest = llvm::StringRef(entry.ID).split("-amdgcn-amd-amdhsa-").second;
  return rest.substr(rest.find("gfx"));
}

// A feature that a target leaves out may be on or off.
bool suits(llvm::StringRef target, llvm::StringRef arch) {
  const auto [processor, features] = target.split(':');
  const auto is_ours = [](llvm::StringRef feature) {
    return llvm::is_contained(llvm::split(kTargetFeatures, ':'), feature);
  };
  return processor == arch && llvm::all_of(llvm::split(features, ':'), is_ours);
}

OffloadBundleEntry choose_entry(llvm::ArrayRef<OffloadBundleEntry> entries, std::string_view arch) {
  std::vector<std::string> held;
  std::vector<llvm::StringRef> processors;
  for (const OffloadBundleEntry& entry : entries) {
    const llvm::StringRef target = target_of(entry);
    if (entry.Size > 0) held.push_back(target.empty() ? entry.ID : target.str());
    if (!target.empty()) processors.push_back(target.split(':').first);
  }
  if (arch.empty() && !processors.empty() && llvm::all_equal(processors)) arch = processors.front();
  const OffloadBundleEntry* best = nullptr;
  for (const OffloadBundleEntry& entry : entries) {
    if (entry.Size == 0 || arch.empty() || !suits(target_of(entry), arch)) continue;
    if (best == nullptr || target_of(entry).count(':') > target_of(*best).count(':')) best = &entry;
  }
  if (best != nullptr) return *best;
  throw InputError(fmt::format("the offload bundle has no code for {}; it holds {}{}",
                               arch.empty() ? "just one architecture" : fmt::format("{}{}", arch, kTargetFeatures),
                               held.empty() ? "nothing" : "", fmt::join(held, ", ")));
}

std::string take_entry(std::string_view plain, std::string_view arch) {
  if (!plain.starts_with(kPlainBundleMagic)) damaged("it does not hold a list of entries");
  const auto index =
      checked(llvm::object::OffloadBundleFatBin::create({plain.substr(0, kMaxIndexBytes), ""}, 0, ""))->getEntries();
  const OffloadBundleEntry entry = choose_entry(index, arch);
  if (entry.Offset > plain.size() || entry.Size > plain.size() - entry.Offset) {
    damaged(fmt::format("the code for {} lies past its end", target_of(entry).str()));
  }
  if (entry.Size > kMaxBundleBytes) {
    throw InputError(
        fmt::format("the code in the offload bundle has {} bytes, above the limit of {}", entry.Size, kMaxBundleBytes));
  }
  return std::string(plain.substr(entry.Offset, entry.Size));
}

}  // namespace

std::string unbundle(std::string_view bundle, std::string_view arch) {
  if (!bundle.starts_with(kCompressedBundleMagic)) return take_entry(bundle, arch);
  return take_entry(decompress(bundle)->getBuffer(), arch);
}

}  // namespace attest::executor
