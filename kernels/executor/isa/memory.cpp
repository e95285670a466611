// Scalar loads, and the buffer, global, flat and scratch instructions.
#include <fmt/format.h>

#include "attest/kernels/executor/global_memory.hpp"
#include "attest/kernels/executor/isa/addressing.hpp"
#include "attest/kernels/executor/isa/lds_memory.hpp"
#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/isa/watched_access.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

// Scalar memory ignores the two low bits of each part of an address.
constexpr uint64_t in_dwords(uint64_t bytes) { return bytes & ~uint64_t{3}; }

void scalar_load(Wave& wave, const Instruction& instruction) {
  const Operand& offset = instruction.src[1];
  const uint64_t distance = offset.is_register() ? wave.read32(offset) : wave.read64(offset);
  const uint64_t address =
      in_dwords(wave.read64(instruction.src[0])) + in_dwords(distance) + in_dwords(int64_t{instruction.offset});
  watch_scalar_load(wave, address, instruction.dst[0].count);
  GlobalMemory(wave).read(address, &wave.s[instruction.dst[0].index], 4 * instruction.dst[0].count);
  wave.waits.add_unordered(instruction, kAllLanes, Counter::Lgkm);
}

void scalar_buffer_load(Wave& wave, const Instruction& instruction) {
  const BufferResource resource(wave, instruction.src[0]);
  const uint64_t size = uint64_t{resource.records} * std::max(resource.stride, 1U);
  uint64_t offset = in_dwords(uint64_t{wave.read32(instruction.src[1])} + instruction.offset);
  GlobalMemory memory(wave);
  for (int i = 0; i < instruction.dst[0].count; ++i, offset += 4) {
    uint32_t& word = wave.s[instruction.dst[0].index + i];
    word = 0;
    if (offset >= size) continue;
    watch_scalar_load(wave, in_dwords(resource.base) + offset, 1);
    memory.read(in_dwords(resource.base) + offset, &word, 4);
  }
  wave.waits.add_unordered(instruction, kAllLanes, Counter::Lgkm);
}

// Resolves the addresses, and counts the instruction as pending.
[[gnu::noinline]] void issue(Wave& wave, const Instruction& instruction, const Addressing& family, bool has_data,
                             const Operand& destination, LaneAddresses& at) {
  std::array<Operand, 3> operands;
  for (int i = 0; i < family.address_operands; ++i) {
    operands[i] = instruction.src[has_data && i >= family.data_position ? i + 1 : i];
  }
  family.resolve[wave.level](wave, instruction, operands, at);
  const LaneMask others = wave.exec() & ~at.shared;
  if (at.shared == 0 || others != 0)
    wave.waits.vector_memory.push({&instruction, destination, others, wave.waits.clock});
  if (at.shared != 0) wave.waits.lds.push({&instruction, destination, at.shared, wave.waits.clock});
  if (&family != &kFlatAddressing || !destination.is_vector()) return;
  // It is not done until both counters say so, and on the one that moves no data it keeps no order.
  if (others != 0) wave.waits.add_unordered(instruction, others, Counter::Lgkm);
  if (at.shared != 0) wave.waits.add_unordered(instruction, at.shared, Counter::Vm);
}

Row low_halves(const LaneAddresses& at) {
  Row row;
  ATTEST_EACH_LANE(lane) row[lane] = static_cast<uint32_t>(at.address[lane]);
  return row;
}

// Calls `visit(lane, memory)` for each lane that stays inside its own private memory.
template <class Visit>
void for_each_stack(Wave& wave, const LaneAddresses& at, uint32_t bytes, Visit visit) {
  const uint64_t size = wave.private_memory.size() * 4 / kLanes;
  auto* memory = reinterpret_cast<std::byte*>(wave.private_memory.data());
  for_each_lane(at.stack, [&](int lane) {
    const uint64_t offset = static_cast<uint32_t>(at.address[lane]);
    if (offset + bytes <= size) return void(visit(lane, memory + lane * size + offset));
    if (!wave.group->is_new(wave, Verdict::Fail, FaultKind::OutOfBounds)) return;
    wave.group->report(
        wave, Verdict::Fail, FaultKind::OutOfBounds,
        fmt::format("uses {} bytes at byte {} of private memory, of which a thread has {}", bytes, offset, size));
  });
}

[[gnu::noinline]] void gather(Wave& wave, const LaneAddresses& at, uint32_t bytes, LaneBytes& data) {
  watch_load(wave, at, bytes);
  if (at.stack != 0) wave.group->garbage_watch().give_up();
  if (at.shared != 0) {
    read_lds(wave, low_halves(at), at.shared, bytes, data);
  } else if (at.global != kAllLanes || bytes < 4) {
    data = {};
  }
  GlobalMemory memory(wave);
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane(at.global, [&](int lane) { memory.read(at.address[lane], &data[lane], size); });
    for_each_stack(wave, at, size, [&](int lane, const std::byte* from) { std::memcpy(&data[lane], from, size); });
  });
  for_each_lane(at.partial, [&](int lane) { memory.read(at.address[lane], &data[lane], at.bytes_in_range[lane]); });
}

// Each lane's bytes go to M0 plus the instruction's offset plus the lane's own slot.
ATTEST_INLINE Row lds_slots(const Wave& wave, const Instruction& instruction, uint32_t bytes) {
  // The global forms take M0[17:2] on both architectures.
  const uint32_t mask = instruction.has(kToLds) ? (1U << architecture(wave.arch).lds_load_address_bits) - 1 : 0x3FFFC;
  const uint32_t start = (wave.s[kM0] & mask) + instruction.offset;
  const uint32_t slot = bytes > 4 ? 16 : 4;
  Row addresses;
  ATTEST_EACH_LANE(lane) addresses[lane] = start + slot * lane;
  return addresses;
}

// For a load by every lane from device memory. False if it needs more care, and then nothing was done.
template <uint32_t kDwords>
ATTEST_INLINE bool load_simply(Wave& wave, const Instruction& instruction, const LaneAddresses& at) {
  constexpr uint32_t kBytes = 4 * kDwords;
  const bool is_to_lds = !instruction.dst[0].is_vector();
  LdsAccess access{lds_slots(wave, instruction, kBytes), kAllLanes, kBytes};
  if (is_to_lds && !is_simple(wave, access)) return false;
  watch_load(wave, at, kBytes);
  alignas(64) std::array<std::byte, size_t{kBytes} * kLanes> data;
  GlobalMemory(wave).read_all<kBytes>(at.address, data.data());
  if (!is_to_lds) {
    Row* registers = wave.rows(instruction.dst[0]);
    if (kDwords == 1) {
      std::memcpy(registers, data.data(), sizeof(Row));
    } else {
      load_registers<kDwords>([&](int lane) { return &data[lane * kBytes]; }, registers);
    }
    return true;
  }
  std::byte* const slots = wave.group->lds().data() + access.range.begin;
  if (LdsMonitor* monitor = wave.group->lds_monitor()) {
    Row changes;
    std::array<uint32_t, size_t{kDwords} * kLanes> before;
    std::memcpy(before.data(), slots, sizeof before);
    const auto after = std::bit_cast<decltype(before)>(data);
    ATTEST_EACH_LANE(lane) {
      uint32_t differing = 0;
      for (uint32_t i = 0; i < kDwords; ++i) differing |= before[lane * kDwords + i] ^ after[lane * kDwords + i];
      changes[lane] = differing != 0 ? ~0U : 0;
    }
    monitor->write(wave, access, pack_mask(changes), LdsWrite::Load);
  }
  std::memcpy(slots, data.data(), sizeof data);
  return true;
}

template <const Addressing& kFamily>
ATTEST_INLINE void load(Wave& wave, const Instruction& instruction) {
  const Width width = Width::of(instruction);
  LaneAddresses at;
  issue(wave, instruction, kFamily, false, instruction.dst[0], at);
  if (at.global == kAllLanes) {
    if (width.bytes == 16 && load_simply<4>(wave, instruction, at)) return;
    if (width.bytes == 8 && load_simply<2>(wave, instruction, at)) return;
    if (width.bytes == 4 && load_simply<1>(wave, instruction, at)) return;
  }
  LaneBytes data;
  gather(wave, at, width.bytes, data);
  if (instruction.dst[0].is_vector()) {
    bytes_to_registers(data, width, wave.exec(), wave.rows(instruction.dst[0]));
  } else {
    write_lds(wave, lds_slots(wave, instruction, width.bytes), wave.exec(), std::max<uint32_t>(width.bytes, 4), data,
              LdsWrite::Load);
  }
}

void scatter(Wave& wave, const LaneAddresses& at, uint32_t bytes, const LaneBytes& data) {
  watch_store(wave, at, bytes, data);
  GlobalMemory memory(wave);
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane(at.global, [&](int lane) { memory.write(at.address[lane], &data[lane], size); });
    for_each_stack(wave, at, size, [&](int lane, std::byte* to) { std::memcpy(to, &data[lane], size); });
  });
  for_each_lane(at.partial, [&](int lane) { memory.write(at.address[lane], &data[lane], at.bytes_in_range[lane]); });
  if (at.shared != 0) write_lds(wave, low_halves(at), at.shared, bytes, data);
}

template <const Addressing& kFamily>
void store(Wave& wave, const Instruction& instruction) {
  const Width width = Width::of(instruction);
  LaneAddresses at;
  issue(wave, instruction, kFamily, true, {}, at);
  LaneBytes data;
  registers_to_bytes(wave.rows(instruction.src[kFamily.data_position]), width, data);
  scatter(wave, at, width.bytes, data);
}

void update_all(Wave& wave, const LaneAddresses& at, const AtomicOperation& operation, LaneBytes& data) {
  watch_update(wave, at, operation, data);
  if (at.shared != 0) update_lds(wave, low_halves(at), at.shared, operation, data);
  const KeepDenormals mode(wave.flushes_fp32);
  GlobalMemory memory(wave);
  for_each_lane(at.global, [&](int lane) {
    // Kernels add zeros for the rows that pad a tile. That changes no byte, so it is checked as a read.
    if (operation.adds_zero(data[lane])) return memory.read(at.address[lane], &data[lane], operation.bytes);
    memory.update(at.address[lane], operation.bytes,
                  [&](void* bytes) { operation.apply_to_device(bytes, data[lane]); });
  });
  for_each_lane(~(at.global | at.shared), [&](int lane) { data[lane] = {}; });
  if (at.stack != 0) stop_unmodelled("an atomic on private memory");
}

template <const Addressing& kFamily>
void update(Wave& wave, const Instruction& instruction) {
  const Width width = Width::of(instruction);
  const Operand& source = instruction.src[kFamily.data_position];
  LaneAddresses at;
  issue(wave, instruction, kFamily, true, instruction.dst[0], at);
  LaneBytes data;
  registers_to_bytes(wave.rows(source), {.bytes = static_cast<uint8_t>(4 * source.count)}, data);
  update_all(wave, at, atomic_operations()[width.atomic], data);
  if (instruction.dst[0].is_vector()) bytes_to_registers(data, width, wave.exec(), wave.rows(instruction.dst[0]));
}

void control_cache(Wave& wave, const Instruction& instruction) { wave.waits.vector_memory.push({&instruction}); }

constexpr std::pair<const char*, Width> kLoads[] = {
    {"ubyte", {1}}, {"sbyte", {1, true}}, {"ushort", {2}},   {"sshort", {2, true}},
    {"dword", {4}}, {"dwordx2", {8}},     {"dwordx3", {12}}, {"dwordx4", {16}},
};

constexpr std::pair<const char*, Width> kStores[] = {
    {"byte", {1}},     {"byte_d16_hi", {1, false, true}},
    {"short", {2}},    {"short_d16_hi", {2, false, true}},
    {"dword", {4}},    {"dwordx2", {8}},
    {"dwordx3", {12}}, {"dwordx4", {16}},
};

template <const Addressing& kFamily>
void add_family(OpcodeTable& table) {
  const auto add = [&](const std::string& name, const Handler& run, int data_operands, Width width) -> Opcode& {
    return add_opcode(table, kFamily.prefix + name, Unit::VectorMemory, run, kFamily.address_operands + data_operands,
                      kFamily.modifiers | kOffset | kSc0 | kSc1 | kCache, width.parameter());
  };
  constexpr auto kLoad = Handler::compiled<load<kFamily>>();
  for (const auto& [name, width] : kLoads) {
    const bool reaches_lds = !width.sign_extend && width.bytes != 8;
    Opcode& opcode = add(std::string("load_") + name, kLoad, 0, width);
    if (reaches_lds && &kFamily == &kBufferAddressing) opcode.accepting(kToLds);
    if (reaches_lds && &kFamily == &kGlobalAddressing) add(std::string("load_lds_") + name, kLoad, 0, width);
  }
  for (const auto& [name, width] : kStores) add(std::string("store_") + name, Handler::same(store<kFamily>), 1, width);
  if (&kFamily == &kScratchAddressing) return;
  uint8_t position = 0;
  for (const AtomicOperation& operation : atomic_operations()) {
    const Width width{.bytes = operation.bytes, .atomic = position++};
    if (operation.memory_name.empty()) continue;
    add("atomic_" + std::string(operation.memory_name), Handler::same(update<kFamily>), 1, width).with(kGlobalAtomic);
  }
}

}  // namespace

void add_memory_opcodes(OpcodeTable& table) {
  for (const std::string size : {"dword", "dwordx2", "dwordx4", "dwordx8", "dwordx16"}) {
    add_opcode(table, "s_load_" + size, Unit::ScalarMemory, Handler::same(scalar_load), 2, kOffset | kCache);
    add_opcode(table, "s_buffer_load_" + size, Unit::ScalarMemory, Handler::same(scalar_buffer_load), 2,
               kOffset | kCache);
  }
  add_family<kBufferAddressing>(table);
  add_family<kGlobalAddressing>(table);
  add_family<kFlatAddressing>(table);
  add_family<kScratchAddressing>(table);
  for (const char* name : {"buffer_wbl2", "buffer_inv"}) {
    add_opcode(table, name, Unit::VectorMemory, Handler::same(control_cache), 0, kSc0 | kSc1 | kCache);
  }
}

}  // namespace attest::executor
