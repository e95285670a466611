// Memory and launches. An engine does not know which device it is on.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attest/kernels/launch.hpp"
#include "attest/reference/cases/case.hpp"
#include "attest/reference/verdict.hpp"

namespace attest {

struct Layout;
namespace executor {
class Observer;
}

struct Binding {
  BufferId id;
  std::string name;
  SparseBuffer* bytes = nullptr;
  bool writable = false;
  uint64_t alignment = 256;
  const Layout* layout = nullptr;             // if it is a tensor: which bytes are elements and which are gaps
  std::optional<uint64_t> address;            // where a program has it; without one, the device places it
  std::span<const PointerArgument> pointers;  // to store in it, once the buffers before it are placed

  template <class AddressOf>
  void store_pointers(const AddressOf& address_of) const {
    for (const PointerArgument& pointer : pointers) {
      const uint64_t target = address_of(pointer.buffer) + pointer.byte_offset;
      bytes->write(pointer.position, std::as_bytes(std::span(&target, 1)));
    }
  }
};

// How far past a line the case wants this buffer to start, if it says.
inline std::optional<uint64_t> start_offset_of(const Binding& binding, const Placement& placement) {
  const auto found = placement.start_offsets.find(binding.id.index);
  if (binding.id.space != BufferId::Space::Tensor || found == placement.start_offsets.end()) return std::nullopt;
  return found->second;
}

// The order in which waves and workgroups advance. Only Fair is what hardware is expected to do.
enum class Schedule { Fair, Ascending, Descending, Shuffled };

struct RunOptions {
  int threads = 1;
  Placement placement;
  uint64_t seed = 0;  // of the placement and of a shuffled schedule
  Schedule schedule = Schedule::Fair;
  // Bounds, waits and the instruction budget are always checked. This adds races and uninitialised data.
  bool sanitize = false;
  uint64_t least_wave_budget = 0;  // of instructions, however small the buffers are
};

// Something a device saw a kernel do.
struct Diagnostic {
  Verdict verdict = Verdict::Fail;  // Fail, Hazard or Unjudged
  FaultKind kind = FaultKind::Crash;
  std::string message;
  std::string kernel;               // CodeObject::name
  std::optional<uint64_t> address;  // of the instruction, as llvm-objdump shows it
  std::string instruction;
  Dim3 workgroup{};
  int wave = 0;
  std::optional<BufferId> buffer;         // the one accessed, or the nearest
  int64_t byte_offset = 0;                // from that buffer's start
  std::optional<uint64_t> other_address;  // of the instruction that this one comes too soon after, or races with
  std::optional<int64_t> margin;          // the least issue slots between the two, less any wait states needed
};

struct RunReport {
  std::vector<Diagnostic> diagnostics;                // in an order that does not depend on the thread count
  std::map<std::string, std::vector<bool>> coverage;  // per code object, whether each basic block ran
  std::map<std::string, std::shared_ptr<const CodeObject>> code;  // what was launched, by name
  uint64_t instructions = 0;
  bool is_aborted = false;     // a GPU fault ended the run, so the outputs were never fetched
  bool is_order_free = false;  // the sanitizers have proved that every order of the waves gives this very run
};

// Runs launches in order. False if one was refused or stopped.
using Launcher = std::function<bool(std::span<const Binding>, std::span<const Launch>)>;
// Works on the bindings, with launches and with steps of its own between them. It may bind more buffers to a launch.
using HostCode = std::function<void(std::span<const Binding>, const Launcher&)>;

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  // Runs the launches in order. Results are in the bindings afterwards. What a kernel does wrong is reported,
  // never thrown.
  virtual RunReport run(std::span<const Binding> bindings, std::span<const Launch> launches,
                        const RunOptions& options) = 0;
  // Like run(). The sanitizers may call the host code several times, on copies of the bindings. Throws Unsupported
  // unless the device is the executor.
  virtual RunReport run_host_code(std::span<const Binding> bindings, const HostCode& host_code,
                                  const RunOptions& options);
  // The same device with a debugger attached. Null unless it is the executor.
  virtual std::unique_ptr<Device> observed_by(executor::Observer& /*observer*/) const { return nullptr; }
};

// What only the executor can be asked for.
struct DeviceSettings {
  bool exact_mfma = false;  // see docs/mfma.md
};

// Throws InputError if that device has no such settings on that architecture. It opens nothing.
void check_device_settings(const std::string& name, const std::string& arch, const DeviceSettings& settings);

// `name` is "cpu", "hip" or "cuda". Throws InputError for an unknown name or architecture, or settings that do not
// suit them, and Unsupported if this build or machine lacks the device.
std::unique_ptr<Device> open_device(const std::string& name, const std::string& arch,
                                    const DeviceSettings& settings = {});

}  // namespace attest
