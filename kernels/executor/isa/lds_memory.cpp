#include "attest/kernels/executor/isa/lds_memory.hpp"

#include <fmt/format.h>

#include <algorithm>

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

// Garbage is told by whole dwords, so an access to a part of one ends that watch.
LdsAccess watched_access(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes) {
  LdsRange range{UINT32_MAX, 0};
  uint32_t all_bits = bytes;
  for_each_lane_unrolled(lanes, [&](int lane) {
    range = range.joined({addresses[lane], addresses[lane] + bytes});
    all_bits |= addresses[lane];
  });
  if (all_bits % 4 != 0) wave.group->garbage_watch().give_up();
  return {addresses, lanes, bytes, lanes == 0 ? LdsRange() : LdsRange{range.begin / 4 * 4, (range.end + 3) / 4 * 4}};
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
  if (monitor == nullptr) return;
  const LaneMask early = monitor->read(wave, watched_access(wave, addresses, inside, bytes));
  for (const Row& words : std::bit_cast<std::array<Row, 4>>(data)) wave.group->garbage_watch().note_moved(words);
  if (wave.group->dispatch().probe->spoils_early_reads)
    for_each_lane(early, [&](int lane) { data[lane].fill(kGarbage); });
}

void write_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, const LaneBytes& data, LdsWrite how) {
  const LaneMask inside = lanes_in_range(wave, addresses, lanes, bytes, "writes");
  std::byte* lds = wave.group->lds().data();
  if (LdsMonitor* monitor = wave.group->lds_monitor()) {
    monitor->write(wave, watched_access(wave, addresses, inside, bytes),
                   changing_lanes(lds, addresses, inside, bytes, data), how);
  }
  with_constant_bytes(bytes, [&](auto size) {
    for_each_lane_unrolled(inside, [&](int lane) { std::memcpy(lds + addresses[lane], data[lane].data(), size); });
  });
}

void update_lds(Wave& wave, const Row& addresses, LaneMask lanes, const AtomicOperation& operation, LaneBytes& data) {
  const LaneMask inside = lanes_in_range(wave, addresses, lanes, operation.bytes, "updates");
  if (LdsMonitor* monitor = wave.group->lds_monitor()) {
    monitor->write(wave, watched_access(wave, addresses, inside, operation.bytes), inside, LdsWrite::Atomic);
    wave.group->garbage_watch().give_up();
  }
  const KeepDenormals mode(wave.flushes_fp32 && !operation.lds_name.ends_with("_f32"));
  for_each_lane(inside, [&](int lane) { operation.apply(&wave.group->lds()[addresses[lane]], data[lane]); });
  for_each_lane(lanes & ~inside, [&](int lane) { data[lane] = {}; });
}

}  // namespace attest::executor
