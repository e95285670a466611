// The calls about the device, its properties and errors.
#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "attest/kernels/rocm/standin/runtime.hpp"

namespace attest::standin {
namespace {

constexpr int kVersion = 70100000;  // 7.1, whose numbers the attributes have
constexpr int kAbsent = -1;
constexpr int64_t kMemoryBytes = int64_t{192} << 30;

// hipDeviceProp_t before ROCm 6 and since.
struct Generation {
  size_t index;
  size_t bytes;
  size_t arch_name;
};
constexpr Generation kBefore6{0, 792, 396};
constexpr Generation kSince6{1, 1472, 1160};

struct Property {
  int attribute;
  std::array<int, 2> offsets;  // by generation
  size_t bytes;
  int64_t value;
};

// Those of an MI300X where attest's table of architectures has none. The others are 0 on it, or are about textures,
// graphs and memory pools, whose calls the stand-in lacks.
std::vector<Property> properties() {
  const nlohmann::json& facts = device_facts();
  const int64_t lds = facts.at("lds_bytes");
  const int64_t units = facts.at("compute_units");
  return {
      {84, {256, 288}, 8, kMemoryBytes},
      {74, {264, 296}, 8, lds},      // of a block
      {75, {kAbsent, 696}, 8, lds},  // on request
      {76, {kAbsent, 640}, 8, lds},  // of a compute unit
      {10002, {376, 1416}, 8, lds},
      {63, {336, 388}, 4, units},
      {10015, {kAbsent, kAbsent}, 4, units},
      {10018, {kAbsent, kAbsent}, 4, 8},    // dies
      {10019, {kAbsent, kAbsent}, 4, 512},  // vector registers of a thread
      {10020, {kAbsent, kAbsent}, 4, facts.at("chip_id")},
      {23, {328, 360}, 4, facts.at("major")},
      {61, {332, 364}, 4, facts.at("minor")},
      {71, {272, 304}, 4, 65536},  // registers of a block
      {72, {kAbsent, 648}, 4, 65536},
      {87, {276, 308}, 4, 64},     // the size of a wave
      {56, {280, 320}, 4, 1024},   // threads of a block
      {57, {344, 624}, 4, 2048},   // threads of a compute unit
      {25, {kAbsent, 712}, 4, 2},  // blocks of a compute unit
      {26, {284, 324}, 4, 1024},   // the extents of a block
      {27, {288, 328}, 4, 1024},
      {28, {292, 332}, 4, 1024},
      {29, {296, 336}, 4, INT32_MAX},  // the extents of a grid
      {30, {300, 340}, 4, 65536},
      {31, {304, 344}, 4, 65536},
      {5, {308, 348}, 4, 2100000},  // clocks in kHz: the engine, instructions, the wall and memory
      {10000, {352, 1424}, 4, 1000000},
      {10017, {kAbsent, kAbsent}, 4, 100000},
      {60, {312, 608}, 4, 1300000},
      {59, {316, 612}, 4, 8192},       // bits of the memory bus
      {19, {340, 616}, 4, 4 << 20},    // L2
      {83, {320, 352}, 8, INT32_MAX},  // constant memory
      {58, {712, 312}, 8, INT32_MAX},  // pitch
      {81, {720, 368}, 8, 256},        // texture alignments
      {82, {728, 376}, 8, 256},
      {8, {360, 576}, 4, 1},       // concurrent kernels
      {2, {kAbsent, 600}, 4, 8},   // copy engines
      {3, {388, 400}, 4, 1},       // maps host memory
      {85, {kAbsent, 604}, 4, 1},  // unified addressing
      {24, {772, 652}, 4, 1},      // managed memory
      {9, {780, 676}, 4, 1},
      {14, {kAbsent, 632}, 4, 1},  // L1
      {20, {kAbsent, 636}, 4, 1},
      {78, {kAbsent, 628}, 4, 1},  // stream priorities
      {10011, {764, 1464}, 4, 1},  // a large BAR
      {10012, {768, 1468}, 4, 1},  // the chip's revision
      {0, {740, 580}, 4, 1},       // ECC
      {10, {656, 688}, 4, 1},      // cooperative launches, so that a program that would make one is unjudged
      {16, {652, 396}, 4, 0},      // integrated
      {17, {384, 656}, 4, 0},      // on a board of several
      {6, {348, 404}, 4, 0},       // the compute mode
      {88, {kAbsent, 744}, 4, 1},  // memory pools, as hipMallocAsync needs
      {67, {368, 584}, 4, 1},      // the PCI address
      {68, {372, 588}, 4, 0},
      {69, {364, 592}, 4, 0},
      {kAbsent, {356, 1428}, 4, 0x1FFFF},  // hipDeviceArch_t: every feature
  };
}

std::string device_name() { return "attest's executor as " + device_facts().at("arch").get<std::string>(); }

Status describe(char* target, int device, const Generation& generation) {
  return serve([&] {
    if (device != 0 || target == nullptr) return device != 0 ? Status::InvalidDevice : Status::InvalidValue;
    constexpr size_t kNameBytes = 255;
    std::fill_n(target, generation.bytes, 0);
    device_name().copy(target, kNameBytes);
    device_facts().at("target").get<std::string>().copy(target + generation.arch_name, kNameBytes);
    for (const Property& property : properties()) {
      const int offset = property.offsets.at(generation.index);
      if (offset != kAbsent) std::memcpy(target + offset, &property.value, property.bytes);
    }
    return Status::Success;
  });
}

std::pair<const char*, const char*> words_for(Status error) {
  static const std::map<Status, std::pair<const char*, const char*>> kWords{
      {Status::Success, {"hipSuccess", "no error"}},
      {Status::InvalidValue, {"hipErrorInvalidValue", "invalid argument"}},
      {Status::OutOfMemory, {"hipErrorOutOfMemory", "out of memory"}},
      {Status::InvalidDeviceFunction, {"hipErrorInvalidDeviceFunction", "invalid device function"}},
      {Status::NoDevice, {"hipErrorNoDevice", "no device"}},
      {Status::InvalidDevice, {"hipErrorInvalidDevice", "invalid device ordinal"}},
      {Status::InvalidImage, {"hipErrorInvalidImage", "the code object does not load"}},
      {Status::NotFound, {"hipErrorNotFound", "named symbol not found"}},
      {Status::IllegalAddress, {"hipErrorIllegalAddress", "an illegal memory access was encountered"}},
      {Status::LaunchTimeOut, {"hipErrorLaunchTimeOut", "the kernel ran past its instruction budget"}},
      {Status::LaunchFailure, {"hipErrorLaunchFailure", "the kernel failed"}},
      {Status::NotSupported, {"hipErrorNotSupported", "the stand-in cannot run this"}}};
  const auto found = kWords.find(error);
  return found != kWords.end() ? found->second : std::pair("hipErrorUnknown", "unknown error");
}

}  // namespace
}  // namespace attest::standin

using namespace attest::standin;

// NOLINTBEGIN(readability-identifier-naming): these are the runtime's names
extern "C" {

Status hipInit(unsigned /*flags*/) {
  return serve([] { return device_facts().empty() ? Status::NoDevice : Status::Success; }, Status::NoDevice);
}
Status hipGetDeviceCount(int* count) {
  const Status found = hipInit(0);
  return found == Status::Success ? answer(count, 1) : found;
}
Status hipGetDevice(int* device) { return answer(device, 0); }
// A library passes -1 for a tensor that PyTorch keeps on the CPU, as it does all of them here.
Status hipSetDevice(int device) {
  return serve([&] { return device == 0 || device == -1 ? Status::Success : Status::InvalidDevice; });
}
Status hipDeviceGet(int* handle, int device) { return device == 0 ? answer(handle, 0) : Status::InvalidDevice; }
Status hipSetDeviceFlags(unsigned /*flags*/) { return Status::Success; }
Status hipDriverGetVersion(int* version) { return answer(version, kVersion); }
Status hipRuntimeGetVersion(int* version) { return answer(version, kVersion); }

Status hipGetDeviceProperties(char* target, int device) { return describe(target, device, kBefore6); }
Status hipGetDevicePropertiesR0000(char* target, int device) { return describe(target, device, kBefore6); }
Status hipGetDevicePropertiesR0600(char* target, int device) { return describe(target, device, kSince6); }

Status hipDeviceGetAttribute(int* value, int attribute, int device) {
  return serve([&] {
    if (device != 0) return Status::InvalidDevice;
    const std::vector<Property> all = properties();
    const auto found = std::ranges::find(all, attribute, &Property::attribute);
    if (found == all.end() || attribute == kAbsent) return lack("the device attribute " + std::to_string(attribute));
    return answer(value, static_cast<int>(std::min<int64_t>(found->value, INT32_MAX)));
  });
}
Status hipDeviceGetName(char* name, int bytes, int /*device*/) {
  return serve([&] {
    if (name == nullptr || bytes < 1) return Status::InvalidValue;
    name[device_name().copy(name, bytes - 1)] = '\0';
    return Status::Success;
  });
}
Status hipDeviceTotalMem(size_t* bytes, int /*device*/) { return answer(bytes, kMemoryBytes); }
Status hipMemGetInfo(size_t* free, size_t* total) {
  answer(free, kMemoryBytes);
  return answer(total, kMemoryBytes);
}

Status hipGetLastError() { return std::exchange(last_error(), Status::Success); }
Status hipExtGetLastError() { return hipGetLastError(); }
Status hipPeekAtLastError() { return last_error(); }
const char* hipGetErrorName(Status error) { return words_for(error).first; }
const char* hipGetErrorString(Status error) { return words_for(error).second; }

Status hipGetProcAddress(const char* symbol, void** function, int version, uint64_t /*flags*/, int* outcome) {
  constexpr int kRocm6 = 600;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&describe), &self);
  const bool is_renamed = std::string_view(symbol) == "hipGetDeviceProperties" && version >= kRocm6;
  void* found =
      dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), is_renamed ? "hipGetDevicePropertiesR0600" : symbol);
  answer(outcome, found != nullptr ? 0 : 1);
  return found != nullptr ? answer(function, found) : serve([&] { return lack(symbol); });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
