#include "attest/kernels/gpu/gpu_buffer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "attest/kernels/gpu/scan.hpp"
#include "attest/kernels/gpu/workspace.hpp"
#include "attest/reference/hip/arguments.hpp"
#include "attest/reference/support/arithmetic.hpp"

namespace attest::gpu {
namespace {

constexpr uint64_t kPage = SparseBuffer::kPageSize;
constexpr uint64_t kTransfer = uint64_t{1} << 22;  // the most that one message carries
constexpr uint64_t kScannedAbove = uint64_t{1} << 23;
constexpr uint64_t kFourGib = uint64_t{1} << 32;
constexpr uint64_t kNaturalAlignment = 256;

std::string repeated(uint64_t pattern, uint64_t bytes) {
  std::string text(round_up(bytes, sizeof pattern), '\0');
  for (size_t at = 0; at < text.size(); at += sizeof pattern) std::memcpy(&text[at], &pattern, sizeof pattern);
  text.resize(bytes);
  return text;
}

std::string bytes_of(const SparseBuffer& buffer, uint64_t begin, uint64_t end) {
  std::string bytes(end - begin, '\0');
  buffer.read(begin, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::optional<int64_t> first_difference(std::string_view a, std::string_view b) {
  if (a == b) return std::nullopt;
  return std::mismatch(a.begin(), a.end(), b.begin()).first - a.begin();
}

// Joins a range to the last one where they touch, and splits what one message cannot carry.
template <class Range>
void append(std::vector<Range>& ranges, uint64_t begin, uint64_t end) {
  if (!ranges.empty() && ranges.back().end >= begin) {
    begin = ranges.back().begin;
    end = std::max(end, ranges.back().end);
    ranges.pop_back();
  }
  for (; begin < end; begin += kTransfer) ranges.push_back({begin, std::min(begin + kTransfer, end)});
}

}  // namespace

Arena::~Arena() {
  const auto release_all = [](Driver& driver, std::string& list) {
    for (size_t at = 0; at < list.size(); at += sizeof(Address)) {
      Address block = 0;
      std::memcpy(&block, &list[at], sizeof block);
      driver.release(block);
    }
  };
  try {
    // Memory that a child held has gone with it.
    if (!session_.is_running()) return;
    session_.call(release_all, {reinterpret_cast<const char*>(blocks_.data()), blocks_.size() * sizeof(Address)});
  } catch (const DriverError&) {
    session_.stop();
  }
}

Address Arena::allocate(uint64_t bytes) {
  blocks_.push_back(session_.ask([bytes](Driver& driver, std::string&) { return driver.allocate(bytes); }));
  bytes_ += bytes;
  return blocks_.back();
}

GpuBuffer::GpuBuffer(Arena& arena, const Binding& binding, const Placement& placement, const CodeObject* scanner)
    : arena_(arena),
      binding_(binding),
      scanner_(scanner),
      guard_(static_cast<uint64_t>(setting("ATTEST_GPU_GUARD_BYTES", 1 << 16, 0, kTransfer))) {
  place(placement);
  fill(base_ - guard_, guard_, guard_pattern());
  fill(base_, size(), binding.bytes->poison());
  fill(base_ + size(), guard_, guard_pattern());
  upload();
}

// A NaN, so that reading past a buffer shows in the results.
uint64_t GpuBuffer::guard_pattern() const { return binding_.bytes->poison() != 0 ? binding_.bytes->poison() : ~0ULL; }

void GpuBuffer::place(const Placement& placement) {
  const uint64_t alignment = std::max<uint64_t>(binding_.alignment, 1);
  const std::optional<uint64_t> asked = start_offset_of(binding_, placement);
  const uint64_t offset = asked.value_or(placement.exact_alignment ? alignment : 0);
  const uint64_t unit = placement.exact_alignment && !asked ? 2 * alignment : std::lcm(alignment, kNaturalAlignment);
  // To straddle a line takes 4 GiB more, which only tensors are worth.
  const bool straddles = placement.straddle && binding_.layout != nullptr && size() > 2 * unit && size() < kFourGib;
  const uint64_t slack = (straddles ? kFourGib : 0) + (kNaturalAlignment % unit == 0 ? 0 : unit);
  const uint64_t front = round_up(guard_, kNaturalAlignment);
  Address start = arena_.allocate(std::max<uint64_t>(1, front + slack + offset + size() + guard_)) + front;
  if (straddles) {
    const uint64_t below_line = size() / 2 / unit * unit;
    start = round_up(start + below_line, kFourGib) - below_line;
  }
  base_ = round_up(start, unit) + offset;
}

void GpuBuffer::fill(Address start, uint64_t bytes, uint64_t pattern) const {
  if (bytes == 0) return;
  arena_.session().call([=](Driver& driver, std::string&) {
    constexpr uint64_t kSeed = 1 << 18;
    driver.upload(start, repeated(pattern, std::min(bytes, kSeed)));
    for (uint64_t done = kSeed; done < bytes; done *= 2) driver.copy(start + done, start, std::min(done, bytes - done));
  });
}

void GpuBuffer::upload() const {
  std::vector<Range> ranges;
  for (const uint64_t page : binding_.bytes->touched_pages()) {
    append(ranges, page * kPage, std::min((page + 1) * kPage, size()));
  }
  for (const auto& [begin, end] : ranges) {
    const auto job = [target = base_ + begin](Driver& driver, std::string& bytes) {
      driver.upload(target, bytes);
      bytes.clear();
    };
    arena_.session().call(job, bytes_of(*binding_.bytes, begin, end));
  }
}

std::string GpuBuffer::download(Address start, uint64_t count) const {
  if (count == 0) return {};
  return arena_.session().call([=](Driver& driver, std::string& bytes) {
    bytes.resize(count);
    driver.download(bytes, start);
  });
}

// All that is not pure poison, either now or before the run.
std::vector<GpuBuffer::Range> GpuBuffer::ranges_to_read() const {
  std::vector<Range> ranges;
  if (scanner_ == nullptr || size() <= kScannedAbove) {
    append(ranges, 0, size());
    return ranges;
  }
  const uint64_t skew = round_up(base_, sizeof(uint64_t)) - base_;
  const uint64_t chunks = (size() - skew) / kScanChunk;
  const ScanArguments arguments{base_ + skew, std::rotr(binding_.bytes->poison(), static_cast<int>(8 * skew)),
                                arena_.allocate(chunks)};
  fill(arguments.marks, chunks, 0);
  void* const function = arena_.session().function(*scanner_, "mark_chunks");
  arena_.session().call([=](Driver& driver, std::string&) {
    auto bytes = std::bit_cast<std::array<char, sizeof arguments>>(arguments);
    driver.launch(function, {{static_cast<uint32_t>(chunks), 1, 1}, {hip::kThreads, 1, 1}, 0}, bytes);
  });
  std::string marks = download(arguments.marks, chunks);
  for (const uint64_t page : binding_.bytes->touched_pages()) {
    for (const uint64_t edge : {page * kPage, (page + 1) * kPage - 1}) {
      marks[std::min((std::max(edge, skew) - skew) / kScanChunk, chunks - 1)] = 1;
    }
  }
  append(ranges, 0, skew);
  for (uint64_t chunk = 0; chunk < chunks; ++chunk) {
    if (marks[chunk] != 0) append(ranges, skew + chunk * kScanChunk, skew + (chunk + 1) * kScanChunk);
  }
  append(ranges, skew + chunks * kScanChunk, size());
  return ranges;
}

std::optional<int64_t> GpuBuffer::first_damage_to_guards() const {
  const std::string intact = repeated(guard_pattern(), guard_);
  for (const int64_t start : {static_cast<int64_t>(size()), -static_cast<int64_t>(guard_)}) {
    if (const auto at = first_difference(download(base_ + start, guard_), intact)) return start + *at;
  }
  return std::nullopt;
}

// Returns the first changed byte of a buffer that may not be written.
std::optional<int64_t> GpuBuffer::read_back() const {
  for (const auto& [begin, end] : ranges_to_read()) {
    const std::string now = download(base_ + begin, end - begin);
    const std::string before = bytes_of(*binding_.bytes, begin, end);
    for (uint64_t at = 0; at < now.size(); at += kPage) {
      const std::string_view piece = std::string_view(now).substr(at, kPage);
      if (piece == std::string_view(before).substr(at, kPage)) continue;
      if (!binding_.writable) return begin + *first_difference(now, before);
      binding_.bytes->write(begin + at, std::as_bytes(std::span(piece)));
    }
  }
  return std::nullopt;
}

void GpuBuffer::collect(std::vector<Diagnostic>& diagnostics) const {
  const auto report = [&](FaultKind kind, int64_t offset, std::string message) {
    diagnostics.push_back({.kind = kind, .message = std::move(message), .buffer = binding_.id, .byte_offset = offset});
  };
  if (const auto offset = first_damage_to_guards()) {
    report(FaultKind::OutOfBounds, *offset,
           fmt::format("writes outside {}, at byte {} of its {}", binding_.name, *offset, size()));
  }
  if (is_workspace(binding_)) return;
  if (const auto offset = read_back()) {
    report(FaultKind::StrayWrite, *offset, fmt::format("writes to the input {}, at byte {}", binding_.name, *offset));
  }
}

}  // namespace attest::gpu
