#include "attest/kernels/executor/global_memory.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/workgroup.hpp"
#include "attest/reference/layout.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kPage = SparseBuffer::kPageSize;
constexpr uint64_t kSmallestGpuPage = 4096;

bool holds(const Region* region, uint64_t address, uint32_t bytes) {
  return region != nullptr && address - region->base < region->size() &&
         address - region->base + bytes <= region->size();
}

// Whether the access stays on pages that the buffer itself keeps mapped.
bool cannot_fault(const Region* region, uint64_t address, uint32_t bytes) {
  return region != nullptr && region->size() > 0 && address / kSmallestGpuPage >= region->base / kSmallestGpuPage &&
         (address + bytes - 1) / kSmallestGpuPage <= (region->base + region->size() - 1) / kSmallestGpuPage;
}

void report_outside(Wave& wave, Verdict verdict, const char* verb, uint64_t address, uint32_t bytes) {
  if (address - kHostcallAddress < kSmallestGpuPage) stop_unmodelled("printf, assert or malloc in a kernel");
  if (verdict == Verdict::Fail && !wave.faulted_at) wave.faulted_at = wave.executed;
  Workgroup& group = *wave.group;
  if (!group.is_new(wave, verdict, FaultKind::OutOfBounds)) return;
  const Region* region = group.dispatch().space->near(address);
  const std::string where =
      region == nullptr ? fmt::format("address {:#x}, far from every buffer", address)
                        : fmt::format("byte {} of {}, which has {}", static_cast<int64_t>(address - region->base),
                                      region->name, region->size());
  const char* excuse = verdict == Verdict::Hazard ? "; it stays on the buffer's pages, so it cannot fault here" : "";
  group.report(wave, verdict, FaultKind::OutOfBounds, fmt::format("{} {} bytes at {}{}", verb, bytes, where, excuse),
               address);
}

// Bytes outside the buffer read as all ones, a NaN, so that the outputs show whether they matter.
void read_partly_outside(const Region* region, uint64_t address, std::byte* data, uint32_t bytes) {
  for (uint32_t i = 0; i < bytes; ++i) {
    data[i] = std::byte{0xFF};
    if (holds(region, address + i, 1)) region->bytes->read(address + i - region->base, {data + i, 1});
  }
}

struct ByteRange {
  uint64_t begin;
  uint64_t end;
};

// Reports a write to a gap. Returns bytes around the write that are known to be elements.
ByteRange check_gaps(Wave& wave, const Region& region, uint64_t offset, uint32_t bytes) {
  const Layout& layout = *region.binding->layout;
  const uint64_t size = size_of(layout.type);
  const bool has_runs = layout.strides[3] == 1;
  ByteRange run{offset, offset};
  while (run.end < offset + bytes) {
    const uint64_t element = run.end / size;
    const auto index = layout.element_at(static_cast<int64_t>(element));
    if (!index) {
      if (wave.group->is_new(wave, Verdict::Fail, FaultKind::StrayWrite)) {
        wave.group->report(wave, Verdict::Fail, FaultKind::StrayWrite,
                           fmt::format("writes byte {} of {}, which belongs to no element", run.end, region.name),
                           region.base + run.end);
      }
      break;
    }
    run.end = (element + (has_runs ? layout.shape[3] - (*index)[3] : 1)) * size;
  }
  return run;
}

// Returns the bytes in which further writes need no such checks.
ByteRange inspect_write(Wave& wave, const Region& region, uint64_t offset, uint32_t bytes) {
  const Dispatch& dispatch = wave.group->dispatch();
  if (const auto& watched = dispatch.probe->watched; watched && watched->buffer == region.binding->id) {
    if (watched->offset - offset < bytes && wave.group->is_new(wave, Verdict::Fail, FaultKind::Uninitialised)) {
      wave.group->report(wave, Verdict::Fail, FaultKind::Uninitialised, "");
    }
    return {offset, offset};
  }
  if (dispatch.options->sanitize && region.binding->layout != nullptr) return check_gaps(wave, region, offset, bytes);
  return {0, region.size()};
}

}  // namespace

bool GlobalMemory::check_update(uint64_t address, uint32_t bytes) {
  const bool inside = holds(wave_.group->dispatch().space->near(address), address, bytes);
  if (!inside) report_outside(wave_, Verdict::Fail, "updates", address, bytes);
  return inside;
}

void GlobalMemory::read_elsewhere(uint64_t address, std::byte* data, uint32_t bytes) {
  const Region* region = wave_.group->dispatch().space->near(address);
  if (!holds(region, address, bytes)) {
    const char* verb = wave_.current->opcode->is(kGlobalAtomic) ? "adds zero to" : "reads";
    report_outside(wave_, cannot_fault(region, address, bytes) ? Verdict::Hazard : Verdict::Fail, verb, address, bytes);
    return read_partly_outside(region, address, data, bytes);
  }
  const uint64_t offset = address - region->base;
  const uint64_t start = offset / kPage * kPage;
  if (const std::byte* page = region->bytes->find_page(offset / kPage)) {
    readable_ = {region->base + start, std::min(kPage, region->size() - start), page};
    if (readable_.holds(address, bytes)) return void(std::memcpy(data, page + (offset - start), bytes));
  }
  region->bytes->read(offset, {data, bytes});
}

void GlobalMemory::write_elsewhere(uint64_t address, const std::byte* data, uint32_t bytes) {
  Workgroup& group = *wave_.group;
  const Region* region = group.dispatch().space->near(address);
  if (!holds(region, address, bytes)) return report_outside(wave_, Verdict::Fail, "writes", address, bytes);
  const uint64_t offset = address - region->base;
  if (region->base == group.dispatch().code_base) stop_unmodelled("a write to a code object's own variables");
  if (!region->writable()) {
    if (!group.is_new(wave_, Verdict::Fail, FaultKind::StrayWrite)) return;
    return group.report(wave_, Verdict::Fail, FaultKind::StrayWrite,
                        fmt::format("writes {} bytes at byte {} of {}, which is an input", bytes, offset, region->name),
                        address);
  }
  SparseBuffer& buffer = *region->binding->bytes;
  const uint64_t start = offset / kPage * kPage;
  const ByteRange checked = inspect_write(wave_, *region, offset, bytes);
  const uint64_t begin = std::max(start, checked.begin);
  const uint64_t end = std::min({start + kPage, region->size(), checked.end});
  writable_ = {region->base + begin, end - begin, buffer.touch_page(offset / kPage) + (begin - start)};
  if (writable_.holds(address, bytes)) return void(std::memcpy(writable_.data + (offset - begin), data, bytes));
  buffer.write(offset, {data, bytes});
}

}  // namespace attest::executor
