// The DS instructions.
#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/isa/lds_memory.hpp"
#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

ATTEST_INLINE Row addresses_at(Wave& wave, const Instruction& instruction, uint32_t offset) {
  const Row& base = *wave.rows(instruction.src[0]);
  Row addresses;
  ATTEST_EACH_LANE(lane) addresses[lane] = base[lane] + offset;
  return addresses;
}

ATTEST_INLINE void issue(Wave& wave, const Instruction& instruction) {
  wave.waits.lds.push({&instruction, instruction.dst[0], wave.exec(), wave.waits.clock});
}

ATTEST_INLINE void load_at(Wave& wave, const Row& addresses, Width width, Row* registers) {
  if (LdsAccess access{addresses, wave.exec(), width.bytes}; width.bytes != 12 && is_simple(wave, access)) {
    const auto place_of = [&, lds = wave.group->lds().data()](int lane) { return lds + access.addresses[lane]; };
    if (width.bytes == 16) {
      load_registers<4>(place_of, registers);
    } else if (width.bytes == 8) {
      load_registers<2>(place_of, registers);
    } else {
      for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&(*registers)[lane], place_of(lane), 4);
    }
    return watch_simple_read(wave, access, registers);
  }
  LaneBytes data;
  read_lds(wave, addresses, wave.exec(), width.bytes, data);
  bytes_to_registers(data, width, wave.exec(), registers);
}

template <int kDwords>
ATTEST_INLINE void store_simply(Wave& wave, const LdsAccess& access, const Row* registers) {
  std::byte* const lds = wave.group->lds().data();
  if (LdsMonitor* monitor = wave.group->lds_monitor()) {
    LaneMask changing = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int dword = 0; dword < kDwords; ++dword) {
        changing |= LaneMask{std::memcmp(lds + access.addresses[lane] + 4 * dword, &registers[dword][lane], 4) != 0}
                    << lane;
      }
    }
    monitor->write(wave, access, changing, LdsWrite::Store);
  }
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes; ++lane) {
    std::byte* const place = lds + access.addresses[lane];
    for (int dword = 0; dword < kDwords; ++dword) std::memcpy(place + 4 * dword, &registers[dword][lane], 4);
  }
}

ATTEST_INLINE void store_at(Wave& wave, const Row& addresses, Width width, const Row* registers) {
  if (LdsAccess access{addresses, wave.exec(), width.bytes}; is_simple(wave, access)) {
    if (width.bytes == 4) return store_simply<1>(wave, access, registers);
    if (width.bytes == 8) return store_simply<2>(wave, access, registers);
    if (width.bytes == 16) return store_simply<4>(wave, access, registers);
  }
  LaneBytes data;
  registers_to_bytes(registers, width, data);
  write_lds(wave, addresses, wave.exec(), width.bytes, data);
}

ATTEST_INLINE void load(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  load_at(wave, addresses_at(wave, instruction, instruction.offset), Width::of(instruction),
          wave.rows(instruction.dst[0]));
}

ATTEST_INLINE void store(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  store_at(wave, addresses_at(wave, instruction, instruction.offset), Width::of(instruction),
           wave.rows(instruction.src[1]));
}

// Two accesses, whose offsets count in units of `kStride` elements.
template <int kStride>
ATTEST_INLINE std::array<Row, 2> both_addresses(Wave& wave, const Instruction& instruction) {
  const uint32_t unit = kStride * Width::of(instruction).bytes;
  return {addresses_at(wave, instruction, instruction.offset * unit),
          addresses_at(wave, instruction, instruction.offset1 * unit)};
}

template <int kStride>
ATTEST_INLINE void load_two(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const Width width = Width::of(instruction);
  const auto addresses = both_addresses<kStride>(wave, instruction);
  for (int i = 0; i < 2; ++i) load_at(wave, addresses[i], width, wave.rows(instruction.dst[0]) + i * width.dwords());
}

template <int kStride>
ATTEST_INLINE void store_two(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const auto addresses = both_addresses<kStride>(wave, instruction);
  const int stores = instruction.offset == instruction.offset1 ? 1 : 2;  // one address takes only the first data
  for (int i = 0; i < stores; ++i)
    store_at(wave, addresses[i], Width::of(instruction), wave.rows(instruction.src[1 + i]));
}

// The manual requires the alignment, and does not say what is read without it.
ATTEST_INLINE void check_alignment(Wave& wave, const Row& addresses, uint32_t bytes) {
  uint32_t any = 0;
  for (const uint32_t address : addresses) any |= address;
  if (any % bytes == 0 || !wave.group->is_new(wave, Verdict::Fail, FaultKind::OutOfBounds)) return;
  const uint32_t stray = *std::ranges::find_if(addresses, [&](uint32_t address) { return address % bytes != 0; });
  wave.group->report(
      wave, Verdict::Fail, FaultKind::OutOfBounds,
      fmt::format("a transposing read needs an address aligned to {} bytes, and has LDS byte {}", bytes, stray));
}

// Each sixteen lanes read a matrix of sixteen columns, row by row. Each then receives one column.
template <int kBits>
ATTEST_INLINE void load_transposed(Wave& wave, const Instruction& instruction) {
  using Cell = std::conditional_t<kBits == 16, uint16_t, uint8_t>;
  constexpr int kRows = 64 / kBits;
  constexpr int kPerCell = 8 * sizeof(Cell) / kBits;
  if (wave.exec() != kAllLanes) stop_unmodelled("a transposing read with inactive lanes");
  issue(wave, instruction);
  LdsAccess access{addresses_at(wave, instruction, instruction.offset), kAllLanes, 8};
  check_alignment(wave, access.addresses, 8);
  alignas(64) std::array<uint64_t, kLanes> loaded;
  if (is_simple(wave, access)) {
    const std::byte* lds = wave.group->lds().data();
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&loaded[lane], lds + access.addresses[lane], 8);
    watch_simple_read(wave, access, std::bit_cast<std::array<Row, 2>>(loaded).data());
  } else {
    LaneBytes data;
    read_lds(wave, access.addresses, kAllLanes, 8, data);
    for (int lane = 0; lane < kLanes; ++lane) std::memcpy(&loaded[lane], &data[lane], 8);
  }
  Cell matrices[kLanes / 16][kRows][16 / kPerCell];
  std::memcpy(matrices, loaded.data(), sizeof matrices);
  Row* registers = wave.rows(instruction.dst[0]);
  for (int first = 0; first < kLanes; first += 16) {
    for (int dword = 0; dword < 2; ++dword) {
#pragma omp simd simdlen(16)
      for (int column = 0; column < 16; ++column) {
        uint32_t bits = 0;
        for (int i = 0; i < kRows / 2; ++i) {
          const uint32_t cell = matrices[first / 16][dword * kRows / 2 + i][column / kPerCell];
          bits |= (cell >> (column % kPerCell * kBits) & ((1U << kBits) - 1)) << (i * kBits);
        }
        registers[dword][first + column] = bits;
      }
    }
  }
}

void update(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const Width width = Width::of(instruction);
  const AtomicOperation& operation = atomic_operations()[width.atomic];
  // Unlike the other memories, LDS takes the expected value first.
  std::array<Row, 4> operands{};
  std::copy_n(wave.rows(instruction.src[operation.compares ? 2 : 1]), width.dwords(), operands.begin());
  std::copy_n(wave.rows(instruction.src[1]), width.dwords(), operands.begin() + width.dwords());
  LaneBytes data;
  registers_to_bytes(operands.data(), {.bytes = 16}, data);
  update_lds(wave, addresses_at(wave, instruction, instruction.offset), wave.exec(), operation, data);
  if (instruction.dst[0].is_vector()) bytes_to_registers(data, width, wave.exec(), wave.rows(instruction.dst[0]));
}

// The shuffles use the LDS crossbar and its counter, but no LDS. An inactive lane supplies 0.
template <class Source>
void pull_lanes(Wave& wave, const Instruction& instruction, const Row& values, Source source_of) {
  issue(wave, instruction);
  Row result;
  for (int lane = 0; lane < kLanes; ++lane) {
    const int source = source_of(lane);
    result[lane] = has_lane(wave.exec(), source) ? values[source] : 0;
  }
  copy_lanes(wave.rows(instruction.dst[0]), &result, 1, wave.exec());
}

void backward_permute(Wave& wave, const Instruction& instruction) {
  const Row addresses = addresses_at(wave, instruction, instruction.offset);
  pull_lanes(wave, instruction, *wave.rows(instruction.src[1]), [&](int lane) { return addresses[lane] / 4 % kLanes; });
}

void forward_permute(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const Row addresses = addresses_at(wave, instruction, instruction.offset);
  const Row& values = *wave.rows(instruction.src[1]);
  Row result{};
  for_each_lane(wave.exec(), [&](int lane) { result[addresses[lane] / 4 % kLanes] = values[lane]; });
  copy_lanes(wave.rows(instruction.dst[0]), &result, 1, wave.exec());
}

void swizzle(Wave& wave, const Instruction& instruction) {
  const int pattern = instruction.offset;
  if (pattern >= 0xC000) stop_unmodelled("the rotate and FFT swizzles");
  pull_lanes(wave, instruction, *wave.rows(instruction.src[0]), [pattern](int lane) {
    if (pattern >= 0x8000) return (lane & ~3) | (pattern >> 2 * (lane & 3) & 3);
    return (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
  });
}

}  // namespace

void add_lds_opcodes(OpcodeTable& table) {
  const auto add_handler = [&](const std::string& name, const Handler& run, int sources, Width width) {
    add_opcode(table, "ds_" + name, Unit::Lds, run, sources, kOffset, width.parameter());
  };
  const auto add = [&](const std::string& name, Handler::Function run, int sources, Width width = {}) {
    add_handler(name, Handler::same(run), sources, width);
  };
  for (const uint8_t bytes : {1, 2, 4, 8, 12, 16}) {
    const std::string bits = std::to_string(8 * bytes);
    add_handler("write_b" + bits, Handler::compiled<store>(), 2, {bytes});
    if (bytes < 4) {
      add_handler("read_u" + bits, Handler::compiled<load>(), 1, {bytes});
      add_handler("read_i" + bits, Handler::compiled<load>(), 1, {.bytes = bytes, .sign_extend = true});
      add_handler("write_b" + bits + "_d16_hi", Handler::compiled<store>(), 2, {.bytes = bytes, .high_half = true});
    } else {
      add_handler("read_b" + bits, Handler::compiled<load>(), 1, {bytes});
    }
    if (bytes == 4 || bytes == 8) {
      add_handler("read2_b" + bits, Handler::compiled<load_two<1>>(), 1, {bytes});
      add_handler("read2st64_b" + bits, Handler::compiled<load_two<64>>(), 1, {bytes});
      add_handler("write2_b" + bits, Handler::compiled<store_two<1>>(), 3, {bytes});
      add_handler("write2st64_b" + bits, Handler::compiled<store_two<64>>(), 3, {bytes});
    }
  }
  add_handler("read_b64_tr_b16", Handler::compiled<load_transposed<16>>(), 1, {8});
  add_handler("read_b64_tr_b8", Handler::compiled<load_transposed<8>>(), 1, {8});
  add_handler("read_b64_tr_b4", Handler::compiled<load_transposed<4>>(), 1, {8});
  add("bpermute_b32", backward_permute, 2);
  add("permute_b32", forward_permute, 2);
  add("swizzle_b32", swizzle, 1);

  uint8_t position = 0;
  for (const AtomicOperation& operation : atomic_operations()) {
    const Width width{.bytes = operation.bytes, .atomic = position++};
    std::string name(operation.lds_name);
    if (!name.starts_with("wrxchg")) add(name, update, operation.compares ? 3 : 2, width);
    add(name.insert(name.rfind('_'), "_rtn"), update, operation.compares ? 3 : 2, width);
  }
}

}  // namespace attest::executor
