#include "attest/kernels/rocm/standin/heap.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <bit>

namespace attest::standin {
namespace {

using rocm::kMemoryBegin;
using rocm::kMemoryEnd;

constexpr size_t kMaxBlocks = 1 << 16;
constexpr uint64_t kWideSlots = 256;
constexpr uint64_t kWideGap = uint64_t{32} << 30;
constexpr uint64_t kNarrowGap = uint64_t{128} << 20;
// Bit 31 is set, which shows an address whose low half is sign-extended.
constexpr uint64_t kHighHalf = uint64_t{1} << 31;
// A larger allocation is taken to be mostly gaps. Kernels read its untouched pages as poison, and the host as zeros.
constexpr uint64_t kMostBytesFilled = uint64_t{256} << 20;

// NOLINTNEXTLINE(performance-no-int-to-ptr): the file is mapped at its offsets
void* pointer_to(uint64_t address) { return reinterpret_cast<void*>(address); }

[[noreturn]] void fail(const char* what) { throw std::system_error(errno, std::generic_category(), what); }

rocm::MemoryFile new_file() {
  const int descriptor = memfd_create("attest device memory", MFD_CLOEXEC);
  if (descriptor < 0 || ftruncate(descriptor, kMemoryEnd) != 0) fail("cannot make the device memory");
  return rocm::MemoryFile(descriptor);
}

void map(rocm::MemoryFile file, int placement) {
  void* const begin = pointer_to(kMemoryBegin);
  if (mmap(begin, kMemoryEnd - kMemoryBegin, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE | placement,
           file.descriptor(), kMemoryBegin) != begin) {
    fail("cannot reserve 62 TiB of addresses for the device memory (is `ulimit -v` set?)");
  }
  madvise(begin, kMemoryEnd - kMemoryBegin, MADV_DONTDUMP);
}

}  // namespace

// Never destroyed: programs free memory from static destructors.
Heap& Heap::instance() {
  static auto* const heap = new Heap;
  return *heap;
}

Heap::Heap() : file_(new_file()) {
  map(file_, MAP_FIXED_NOREPLACE);
  pthread_atfork([] { instance().copy_for_child(); },
                 [] {
                   close(instance().childs_file_.descriptor());
                   instance().mutex_.unlock();
                 },
                 [] {
                   Heap& heap = instance();
                   close(heap.file_.descriptor());
                   heap.file_ = heap.childs_file_;
                   map(heap.file_, MAP_FIXED);
                   heap.mutex_.unlock();
                 });
}

// PyTorch's CPU tensors live here too, and a child that shared them with its parent would change them.
void Heap::copy_for_child() {
  mutex_.lock();
  childs_file_ = new_file();
  file_.for_each_touched(kMemoryBegin, kMemoryEnd, [&](uint64_t begin, uint64_t end) {
    for (; begin < end; begin += kMostBytesFilled) {
      childs_file_.write(begin, pointer_to(begin), std::min(kMostBytesFilled, end - begin));
    }
  });
}

std::optional<Heap::Slot> Heap::take_slot(uint64_t bytes) {
  if (const auto free = free_.lower_bound(bytes); free != free_.end()) return free_.extract(free).mapped();
  const bool is_wide = slots_ < kWideSlots;
  const uint64_t gap = is_wide ? kWideGap : kNarrowGap;
  const uint64_t address = frontier_ + gap + (is_wide ? kHighHalf : 0);
  const Slot slot{frontier_, frontier_ + gap + std::max(gap, std::bit_ceil(address - frontier_ - gap + bytes)),
                  address};
  if (slot.end > kMemoryEnd) return std::nullopt;
  frontier_ = slot.end;
  ++slots_;
  return slot;
}

void* Heap::allocate(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto slot = bytes <= kMaxBytes && live_.size() < kMaxBlocks ? take_slot(bytes) : std::nullopt;
  if (!slot) return nullptr;
  live_[slot->address] = {{slot->address, bytes, poison_, ++serial_}, *slot};
  if (poison_ != 0 && bytes <= kMostBytesFilled) file_.poison_untouched(slot->address, slot->address + bytes, poison_);
  return pointer_to(slot->address);
}

bool Heap::release(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.extract(reinterpret_cast<uint64_t>(pointer));
  if (!entry) return false;
  const Slot& slot = entry.mapped().second;
  file_.forget(slot.begin, slot.end);
  free_.emplace(slot.end - slot.address, slot);
  return true;
}

std::optional<rocm::Block> Heap::find(const void* pointer) const {
  const std::lock_guard lock(mutex_);
  const auto address = reinterpret_cast<uint64_t>(pointer);
  const auto above = live_.upper_bound(address);
  if (above == live_.begin()) return std::nullopt;
  const rocm::Block& block = std::prev(above)->second.first;
  return address - block.address <= block.size ? std::optional(block) : std::nullopt;
}

std::string Heap::blocks() const {
  const std::lock_guard lock(mutex_);
  std::string bytes;
  for (const auto& [address, entry] : live_)
    bytes.append(reinterpret_cast<const char*>(&entry.first), sizeof entry.first);
  return bytes;
}

void Heap::set_poison(uint64_t poison) {
  const std::lock_guard lock(mutex_);
  poison_ = poison;
}

}  // namespace attest::standin
