#include "attest/kernels/source_lines.hpp"

#include <fmt/format.h>

#include <algorithm>

#ifdef ATTEST_HAS_EXECUTOR
#include <llvm/DebugInfo/DWARF/DWARFContext.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/BuryPointer.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/Path.h>

#include <map>
#include <mutex>

#include "attest/kernels/code_image.hpp"
#include "attest/reference/support/hash.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
namespace {

// Damaged debug information only costs the source lines.
void ignore(llvm::Error error) { llvm::consumeError(std::move(error)); }

std::unique_ptr<llvm::object::ObjectFile> open_elf(const std::string& image) {
  if (!image.starts_with(kElfMagic)) return nullptr;
  return llvm::expectedToOptional(llvm::object::ObjectFile::createELFObjectFile({image, ""})).value_or(nullptr);
}

class DebugInfo {
 public:
  explicit DebugInfo(std::string image)
      : image_(std::move(image)),
        file_(open_elf(image_)),
        dwarf_(llvm::DWARFContext::create(*file_, llvm::DWARFContext::ProcessDebugRelocations::Ignore, nullptr, "",
                                          ignore, ignore)) {}

  SourceChain at(uint64_t address) {
    const llvm::DILineInfoSpecifier wanted(llvm::DILineInfoSpecifier::FileLineInfoKind::RelativeFilePath,
                                           llvm::DINameKind::ShortName);
    const llvm::DIInliningInfo frames = dwarf_->getInliningInfoForAddress({address}, wanted);
    SourceChain chain;
    for (uint32_t depth = 0; depth < frames.getNumberOfFrames(); ++depth) {
      const llvm::DILineInfo& frame = frames.getFrame(depth);
      if (frame.FileName == llvm::DILineInfo::BadString) continue;
      chain.push_back({llvm::sys::path::remove_leading_dotslash(frame.FileName).str(), frame.Line,
                       frame.FunctionName == llvm::DILineInfo::BadString ? "" : frame.FunctionName});
    }
    return chain;
  }

 private:
  std::string image_;
  std::unique_ptr<llvm::object::ObjectFile> file_;
  std::unique_ptr<llvm::DWARFContext> dwarf_;
};

}  // namespace

bool has_source_lines(const CodeObject& code) {
  const auto file = open_elf(code.image);
  return file && llvm::any_of(file->sections(), [](const llvm::object::SectionRef& section) {
           return llvm::expectedToOptional(section.getName()) == ".debug_line";
         });
}

SourceChain source_at(const CodeObject& code, uint64_t address) {
  static std::mutex mutex;
  static std::map<std::string, std::unique_ptr<DebugInfo>> cache;
  const std::string key = code.hash.empty() ? Hasher().add(code.image).hex() : code.hash;
  const std::lock_guard lock(mutex);  // LLVM parses as it is asked
  const auto [entry, is_new] = cache.try_emplace(key);
  std::unique_ptr<DebugInfo>& info = entry->second;
  const bool must_open = is_new && has_source_lines(code);
  if (!must_open && !info) return {};
  // LLVM's reader crashes on some damage, such as an unknown form. What it had built by then is not safe to destroy.
  SourceChain chain;
  llvm::CrashRecoveryContext::Enable();
  const bool survived = llvm::CrashRecoveryContext().RunSafely([&] {
    if (must_open) info = std::make_unique<DebugInfo>(code.image);
    chain = info->at(address);
  });
  llvm::CrashRecoveryContext::Disable();
  if (!survived) llvm::BuryPointer(std::move(info));
  return chain;
}
#else
bool has_source_lines(const CodeObject& /*code*/) { return false; }
SourceChain source_at(const CodeObject& /*code*/, uint64_t /*address*/) { return {}; }
#endif

std::string place_of(const SourceChain& chain) {
  if (chain.empty()) return "";
  const auto found = std::ranges::find_if(chain, [](const SourceFrame& frame) { return frame.line != 0; });
  return (found != chain.end() ? *found : chain.front()).place();
}

std::string describe(const SourceChain& chain) {
  std::string text;
  for (const SourceFrame& frame : chain) {
    text += fmt::format("  {} {}{}{}\n", text.empty() ? "at" : "inlined at", frame.place(),
                        frame.function.empty() ? "" : " in ", frame.function);
  }
  return text;
}

}  // namespace attest
