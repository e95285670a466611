#include "attest/kernels/executor/code_file.hpp"

#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELF.h>
#include <llvm/Support/AMDHSAKernelDescriptor.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "attest/reference/support/error.hpp"

namespace attest::executor {
namespace {

namespace elf = llvm::ELF;
namespace hsa = llvm::amdhsa;
using ElfFile = llvm::object::ELF64LEFile;
using llvm::msgpack::DocNode;

constexpr uint64_t kMaxLoadedBytes = uint64_t{256} << 20;
constexpr uint32_t kDynamicStackBytes = 1024;  // HIP's default
constexpr uint32_t kPreloadPrologueBytes = 256;

template <class T>
T checked(llvm::Expected<T> value) {
  if (!value) throw InputError(llvm::toString(value.takeError()));
  return std::move(*value);
}

std::string arch_of(const ElfFile& file) {
  if (file.getHeader().e_machine != elf::EM_AMDGPU) throw InputError("not an AMDGPU ELF file");
  for (const Architecture& each : kArchitectures) {
    if (each.elf_machine == (file.getHeader().e_flags & elf::EF_AMDGPU_MACH)) return std::string(each.name);
  }
  return "another architecture";
}

std::string load_segments(const ElfFile& file) {
  std::string memory;
  for (const auto& segment : checked(file.program_headers())) {
    if (segment.p_type != elf::PT_LOAD) continue;
    const auto bytes = checked(file.getSegmentContents(segment));
    if (segment.p_vaddr > kMaxLoadedBytes || segment.p_memsz > kMaxLoadedBytes - segment.p_vaddr ||
        bytes.size() > segment.p_memsz) {
      throw InputError("a segment is too large");
    }
    memory.resize(std::max<size_t>(memory.size(), segment.p_vaddr + segment.p_memsz));
    std::copy(bytes.begin(), bytes.end(), memory.begin() + segment.p_vaddr);
  }
  return memory;
}

template <class Mask>
uint32_t field(uint32_t bits, Mask named_mask) {
  const auto mask = static_cast<uint32_t>(named_mask);
  return (bits & mask) / (mask & -mask);
}

std::string unmodelled_setting(const hsa::kernel_descriptor_t& descriptor) {
  const uint32_t mode = descriptor.compute_pgm_rsrc1;
  if (field(mode, hsa::COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_32) != 0) return "float_round_mode_32";
  if (field(mode, hsa::COMPUTE_PGM_RSRC1_FLOAT_ROUND_MODE_16_64) != 0) return "float_round_mode_16_64";
  if (field(mode, hsa::COMPUTE_PGM_RSRC1_FLOAT_DENORM_MODE_32) % 3 != 0) return "float_denorm_mode_32";
  if (field(mode, hsa::COMPUTE_PGM_RSRC1_FLOAT_DENORM_MODE_16_64) != 3) return "float_denorm_mode_16_64";
  if (field(descriptor.compute_pgm_rsrc2, hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_INFO) != 0) {
    return "system_sgpr_workgroup_info";
  }
  return "";
}

KernelInfo read_descriptor(const std::string& memory, uint64_t address) {
  hsa::kernel_descriptor_t descriptor;
  if (address > memory.size() || memory.size() - address < sizeof descriptor) {
    throw InputError("a kernel descriptor lies outside the segments");
  }
  std::memcpy(&descriptor, &memory[address], sizeof descriptor);
  const uint32_t rsrc1 = descriptor.compute_pgm_rsrc1;
  const uint32_t rsrc2 = descriptor.compute_pgm_rsrc2;
  const uint32_t properties = descriptor.kernel_code_properties;

  KernelInfo kernel;
  kernel.entry = address + descriptor.kernel_code_entry_byte_offset;
  kernel.lds_bytes = descriptor.group_segment_fixed_size;
  kernel.private_bytes = descriptor.private_segment_fixed_size +
                         field(properties, hsa::KERNEL_CODE_PROPERTY_USES_DYNAMIC_STACK) * kDynamicStackBytes;
  kernel.kernarg_bytes = descriptor.kernarg_size;
  kernel.vector_registers = 8 * (field(rsrc1, hsa::COMPUTE_PGM_RSRC1_GRANULATED_WORKITEM_VGPR_COUNT) + 1);
  kernel.accum_offset = 4 * (field(descriptor.compute_pgm_rsrc3, hsa::COMPUTE_PGM_RSRC3_GFX90A_ACCUM_OFFSET) + 1);
  for (int bit = 0; bit <= static_cast<int>(UserSgpr::PrivateSize); ++bit) {
    if ((properties >> bit & 1) != 0) kernel.user_sgprs.push_back(static_cast<UserSgpr>(bit));
  }
  kernel.preload_count = field(descriptor.kernarg_preload, hsa::KERNARG_PRELOAD_SPEC_LENGTH);
  kernel.preload_offset = field(descriptor.kernarg_preload, hsa::KERNARG_PRELOAD_SPEC_OFFSET);
  kernel.first_system_sgpr = field(rsrc2, hsa::COMPUTE_PGM_RSRC2_GFX6_GFX120_USER_SGPR_COUNT);
  if (kernel.preload_count > kernel.first_system_sgpr) throw InputError("more preloaded arguments than user SGPRs");
  kernel.wants_workgroup_id = {field(rsrc2, hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_X) != 0,
                               field(rsrc2, hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_Y) != 0,
                               field(rsrc2, hsa::COMPUTE_PGM_RSRC2_ENABLE_SGPR_WORKGROUP_ID_Z) != 0};
  kernel.workitem_id_dimensions = std::min(field(rsrc2, hsa::COMPUTE_PGM_RSRC2_ENABLE_VGPR_WORKITEM_ID) + 1, 3U);
  kernel.flushes_fp32 = field(rsrc1, hsa::COMPUTE_PGM_RSRC1_FLOAT_DENORM_MODE_32) == 0;
  kernel.saturates = field(rsrc1, hsa::COMPUTE_PGM_RSRC1_GFX9_PLUS_FP16_OVFL) != 0;
  kernel.clamps_nan_to_zero = field(rsrc1, hsa::COMPUTE_PGM_RSRC1_GFX6_GFX11_ENABLE_DX10_CLAMP) != 0;
  kernel.unmodelled = unmodelled_setting(descriptor);
  return kernel;
}

DocNode* member(DocNode& node, llvm::StringRef key, llvm::msgpack::Type type) {
  if (!node.isMap()) return nullptr;
  const auto found = node.getMap().find(key);
  return found != node.getMap().end() && found->second.getKind() == type ? &found->second : nullptr;
}

uint32_t number(DocNode& node, llvm::StringRef key, uint32_t fallback) {
  const DocNode* value = member(node, key, llvm::msgpack::Type::UInt);
  return value != nullptr ? value->getUInt() : fallback;
}

std::string text(DocNode& node, llvm::StringRef key) {
  const DocNode* value = member(node, key, llvm::msgpack::Type::String);
  return value != nullptr ? value->getString().str() : "";
}

void apply_kernel_metadata(DocNode& node, KernelInfo& kernel) {
  kernel.max_block_size = number(node, ".max_flat_workgroup_size", kernel.max_block_size);
  kernel.kernarg_bytes = std::max(kernel.kernarg_bytes, number(node, ".kernarg_segment_size", 0));
  DocNode* arguments = member(node, ".args", llvm::msgpack::Type::Array);
  if (arguments == nullptr) return;
  for (DocNode& argument : arguments->getArray()) {
    const std::string kind = text(argument, ".value_kind");
    if (kind.starts_with("hidden_")) {
      kernel.hidden_arguments.push_back({kind, number(argument, ".offset", 0), number(argument, ".size", 0)});
    } else {
      kernel.arguments.emplace_back(number(argument, ".offset", 0), number(argument, ".size", 0));
    }
  }
}

void apply_metadata(llvm::StringRef blob, std::vector<KernelInfo>& kernels) {
  llvm::msgpack::Document document;
  if (!document.readFromBlob(blob, false)) throw InputError("the metadata is not MessagePack");
  DocNode* list = member(document.getRoot(), "amdhsa.kernels", llvm::msgpack::Type::Array);
  if (list == nullptr) return;
  for (DocNode& node : list->getArray()) {
    for (KernelInfo& kernel : kernels) {
      if (text(node, ".symbol") == kernel.symbol + ".kd") apply_kernel_metadata(node, kernel);
    }
  }
}

std::vector<llvm::StringRef> metadata_notes(const ElfFile& file) {
  std::vector<llvm::StringRef> blobs;
  for (const auto& section : checked(file.sections())) {
    if (section.sh_type != elf::SHT_NOTE) continue;
    llvm::Error error = llvm::Error::success();
    for (const auto& note : file.notes(section, error)) {
      if (note.getType() == elf::NT_AMDGPU_METADATA) blobs.push_back(note.getDescAsStringRef(4));
    }
    if (error) throw InputError(llvm::toString(std::move(error)));
  }
  return blobs;
}

struct Symbols {
  std::map<std::string, uint64_t> descriptors;
  std::set<uint64_t> functions;
};

Symbols read_symbols(const ElfFile& file) {
  Symbols symbols;
  for (const auto& section : checked(file.sections())) {
    if (section.sh_type != elf::SHT_SYMTAB && section.sh_type != elf::SHT_DYNSYM) continue;
    const llvm::StringRef names = checked(file.getStringTableForSymtab(section));
    for (const auto& symbol : checked(file.symbols(&section))) {
      llvm::StringRef name = checked(symbol.getName(names));
      if (symbol.getType() == elf::STT_FUNC) symbols.functions.insert(symbol.st_value);
      if (name.consume_back(".kd")) symbols.descriptors[name.str()] = symbol.st_value;
    }
  }
  return symbols;
}

// Assembly kernels often give no size, so code runs to the next function or to the end of its section.
CodeRange code_at(const ElfFile& file, const Symbols& symbols, uint64_t begin, uint64_t loaded_bytes) {
  for (const auto& section : checked(file.sections())) {
    uint64_t end = std::min<uint64_t>(section.sh_addr + section.sh_size, loaded_bytes);
    if ((section.sh_flags & elf::SHF_EXECINSTR) == 0 || begin < section.sh_addr || begin >= end) continue;
    if (const auto next = symbols.functions.upper_bound(begin); next != symbols.functions.end()) {
      end = std::min(end, *next);
    }
    return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
  }
  throw InputError("a function lies outside the code sections");
}

bool has_relocations(const ElfFile& file) {
  const auto sections = checked(file.sections());
  return std::any_of(sections.begin(), sections.end(),
                     [](const auto& section) { return section.sh_type == elf::SHT_RELA && section.sh_size != 0; });
}

}  // namespace

CodeFile read_code_file(const std::string& image) {
  if (!image.starts_with("\177ELF\2\1")) throw InputError("not a 64-bit little-endian ELF file");
  const ElfFile file = checked(ElfFile::create(image));
  CodeFile code{.arch = arch_of(file), .memory = load_segments(file)};
  const Symbols symbols = read_symbols(file);
  std::set<uint64_t> functions = symbols.functions;
  for (const auto& [name, address] : symbols.descriptors) {
    KernelInfo& kernel = code.kernels.emplace_back(read_descriptor(code.memory, address));
    kernel.symbol = name;
    code.kernel_code.push_back(code_at(file, symbols, kernel.entry, code.memory.size()));
    functions.erase(kernel.entry);
    // Firmware that preloads arguments skips the prologue that would load them.
    if (kernel.preload_count > 0) kernel.entry += kPreloadPrologueBytes;
    if (has_relocations(file)) kernel.unmodelled = "dynamic relocations";
  }
  for (const uint64_t begin : functions) {
    code.function_code.push_back(code_at(file, symbols, begin, code.memory.size()));
  }
  for (const llvm::StringRef blob : metadata_notes(file)) apply_metadata(blob, code.kernels);
  return code;
}

}  // namespace attest::executor
