// The DS instructions.
#include "attest/kernels/executor/isa/lds.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

LaneMask lanes_in_range(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, const char* verb) {
  const auto size = static_cast<uint32_t>(wave.group->lds().size());
  Row outside;
  ATTEST_EACH_LANE(lane) outside[lane] = size < bytes || addresses[lane] > size - bytes ? ~0U : 0;
  const LaneMask stray = pack_mask(outside) & lanes;
  if (stray != 0 && wave.group->is_new(wave, Verdict::Hazard, FaultKind::OutOfBounds)) {
    wave.group->report(wave, Verdict::Hazard, FaultKind::OutOfBounds,
                       fmt::format("{} {} bytes at byte {} of LDS, of which the workgroup has {}", verb, bytes,
                                   addresses[std::countr_zero(stray)], size));
  }
  return lanes & ~stray;
}

template <class Visit>
ATTEST_INLINE void for_each_lane_unrolled(LaneMask lanes, Visit visit) {
  if (lanes != kAllLanes) return for_each_lane(lanes, visit);
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) visit(lane);
}

// A write of what is already there cannot be told from no write, so it races with nothing.
LaneMask changing_lanes(const std::byte* lds, const Row& addresses, LaneMask lanes, uint32_t bytes,
                        const LaneBytes& data) {
  LaneMask changing = 0;
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane(lanes, [&](int lane) {
      if (std::memcmp(lds + addresses[lane], &data[lane], size) != 0) changing |= lane_bit(lane);
    });
  });
  return changing;
}

Row addresses_at(Wave& wave, const Instruction& instruction, uint32_t offset) {
  const Row& base = *wave.rows(instruction.src[0]);
  Row addresses;
  ATTEST_EACH_LANE(lane) addresses[lane] = base[lane] + offset;
  return addresses;
}

void issue(Wave& wave, const Instruction& instruction) {
  wave.waits.lds.push({&instruction, instruction.dst[0], wave.exec(), wave.waits.clock});
}

void load_at(Wave& wave, const Row& addresses, Width width, Row* registers) {
  LaneBytes data;
  read_lds(wave, addresses, wave.exec(), width.bytes, data);
  bytes_to_registers(data, width, wave.exec(), registers);
}

void store_at(Wave& wave, const Row& addresses, Width width, const Row* registers) {
  LaneBytes data;
  registers_to_bytes(registers, width, data);
  write_lds(wave, addresses, wave.exec(), width.bytes, data);
}

void load(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  load_at(wave, addresses_at(wave, instruction, instruction.offset), Width::of(instruction),
          wave.rows(instruction.dst[0]));
}

void store(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  store_at(wave, addresses_at(wave, instruction, instruction.offset), Width::of(instruction),
           wave.rows(instruction.src[1]));
}

// Two accesses, whose offsets count in units of `kStride` elements.
template <int kStride>
std::array<Row, 2> both_addresses(Wave& wave, const Instruction& instruction) {
  const uint32_t unit = kStride * Width::of(instruction).bytes;
  return {addresses_at(wave, instruction, instruction.offset * unit),
          addresses_at(wave, instruction, instruction.offset1 * unit)};
}

template <int kStride>
void load_two(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const Width width = Width::of(instruction);
  const auto addresses = both_addresses<kStride>(wave, instruction);
  for (int i = 0; i < 2; ++i) load_at(wave, addresses[i], width, wave.rows(instruction.dst[0]) + i * width.dwords());
}

template <int kStride>
void store_two(Wave& wave, const Instruction& instruction) {
  issue(wave, instruction);
  const auto addresses = both_addresses<kStride>(wave, instruction);
  const int stores = instruction.offset == instruction.offset1 ? 1 : 2;  // one address takes only the first data
  for (int i = 0; i < stores; ++i)
    store_at(wave, addresses[i], Width::of(instruction), wave.rows(instruction.src[1 + i]));
}

// The manual requires the alignment, and does not say what is read without it.
void check_alignment(Wave& wave, const Row& addresses, uint32_t bytes) {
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
void load_transposed(Wave& wave, const Instruction& instruction) {
  using Cell = std::conditional_t<kBits == 16, uint16_t, uint8_t>;
  constexpr int kRows = 64 / kBits;
  constexpr int kPerCell = 8 * sizeof(Cell) / kBits;
  if (wave.exec() != kAllLanes) stop_unmodelled("a transposing read with inactive lanes");
  issue(wave, instruction);
  const Row addresses = addresses_at(wave, instruction, instruction.offset);
  check_alignment(wave, addresses, 8);
  LaneBytes data;
  read_lds(wave, addresses, kAllLanes, 8, data);
  Row* registers = wave.rows(instruction.dst[0]);
  for (int first = 0; first < kLanes; first += 16) {
    Cell matrix[kRows][16 / kPerCell];
    for (int lane = 0; lane < 16; ++lane)
      std::memcpy(&matrix[lane * kRows / 16][lane * kRows % 16 / kPerCell], &data[first + lane], 8);
    for (int dword = 0; dword < 2; ++dword) {
      for (int column = 0; column < 16; ++column) {
        uint32_t bits = 0;
        for (int i = 0; i < kRows / 2; ++i) {
          const uint32_t cell = matrix[dword * kRows / 2 + i][column / kPerCell];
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

void read_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, LaneBytes& data) {
  const LaneMask inside = lanes_in_range(wave, addresses, lanes, bytes, "reads");
  if (inside != kAllLanes) data = {};
  const std::byte* lds = wave.group->lds().data();
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane_unrolled(inside, [&](int lane) {
      std::array<uint32_t, 4> whole{};  // one store, so that the transpose can load it at once
      std::memcpy(whole.data(), lds + addresses[lane], size);
      _mm_store_si128(reinterpret_cast<__m128i*>(&data[lane]), std::bit_cast<__m128i>(whole));
    });
  });
  LdsMonitor* monitor = wave.group->lds_monitor();
  const LaneMask early = monitor != nullptr ? monitor->read(wave, {addresses, inside, bytes}) : 0;
  if (wave.group->dispatch().probe->spoils_early_reads)
    for_each_lane(early, [&](int lane) { data[lane].fill(kGarbage); });
}

void write_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, const LaneBytes& data, LdsWrite how) {
  const LaneMask inside = lanes_in_range(wave, addresses, lanes, bytes, "writes");
  std::byte* lds = wave.group->lds().data();
  if (LdsMonitor* monitor = wave.group->lds_monitor()) {
    monitor->write(wave, {addresses, changing_lanes(lds, addresses, inside, bytes, data), bytes}, how);
  }
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane_unrolled(inside, [&](int lane) { std::memcpy(lds + addresses[lane], data[lane].data(), size); });
  });
}

void update_lds(Wave& wave, const Row& addresses, LaneMask lanes, const AtomicOperation& operation, LaneBytes& data) {
  const LaneMask inside = lanes_in_range(wave, addresses, lanes, operation.bytes, "updates");
  if (LdsMonitor* monitor = wave.group->lds_monitor())
    monitor->write(wave, {addresses, inside, operation.bytes}, LdsWrite::Atomic);
  const KeepDenormals mode(wave.flushes_fp32 && !operation.lds_name.ends_with("_f32"));
  for_each_lane(inside, [&](int lane) { operation.apply(&wave.group->lds()[addresses[lane]], data[lane]); });
  for_each_lane(lanes & ~inside, [&](int lane) { data[lane] = {}; });
}

void add_lds_opcodes(OpcodeTable& table) {
  const auto add = [&](const std::string& name, Handler::Function run, int sources, Width width = {}) {
    add_opcode(table, "ds_" + name, Unit::Lds, Handler::same(run), sources, kOffset, width.parameter());
  };
  for (const uint8_t bytes : {1, 2, 4, 8, 12, 16}) {
    const std::string bits = std::to_string(8 * bytes);
    add("write_b" + bits, store, 2, {bytes});
    if (bytes < 4) {
      add("read_u" + bits, load, 1, {bytes});
      add("read_i" + bits, load, 1, {.bytes = bytes, .sign_extend = true});
      add("write_b" + bits + "_d16_hi", store, 2, {.bytes = bytes, .high_half = true});
    } else {
      add("read_b" + bits, load, 1, {bytes});
    }
    if (bytes == 4 || bytes == 8) {
      add("read2_b" + bits, load_two<1>, 1, {bytes});
      add("read2st64_b" + bits, load_two<64>, 1, {bytes});
      add("write2_b" + bits, store_two<1>, 3, {bytes});
      add("write2st64_b" + bits, store_two<64>, 3, {bytes});
    }
  }
  add("read_b64_tr_b16", load_transposed<16>, 1, {8});
  add("read_b64_tr_b8", load_transposed<8>, 1, {8});
  add("read_b64_tr_b4", load_transposed<4>, 1, {8});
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
