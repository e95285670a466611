#include "attest/fuzz/runner/stores.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attest/reference/tensor_data.hpp"

namespace attest {

WatchedBytes bytes_of(const Layout& layout, int64_t element_offset) {
  const int size = size_of(layout.type);
  return {BufferId::tensor(layout.uid), element_offset * size, static_cast<uint32_t>(size)};
}

int64_t first_changed_element(const Layout& layout, const SparseBuffer& a, const SparseBuffer& b) {
  const int64_t per_page = SparseBuffer::kPageSize / size_of(layout.type);
  for (const SparseBuffer* either : {&a, &b}) {
    for (const uint64_t page : either->touched_pages()) {
      const int64_t first = static_cast<int64_t>(page) * per_page;
      for (int64_t offset = first; offset < std::min(first + per_page, layout.span); ++offset) {
        if (read_bits(a, layout.type, offset) != read_bits(b, layout.type, offset)) return offset;
      }
    }
  }
  return 0;
}

void add_last_store(const Trace& trace, Finding& finding) {
  if (trace.stores.empty()) return;
  const Store& store = trace.stores.back();
  const TracedInstruction& instruction = store.instruction;
  const std::string& kernel = trace.launches.at(store.by.launch).kernel;
  finding.source = place_of(instruction.source);
  finding.detail +=
      fmt::format("stored {}by instruction {:#x}{}: {}\n{}workgroup ({}), wave {}, lane {}\n",
                  trace.store_count > 1 ? fmt::format("{} times, last ", trace.store_count) : "", instruction.address,
                  kernel == finding.kernel ? "" : " of " + kernel, instruction.text, describe(instruction.source),
                  fmt::join(store.by.workgroup, ","), store.by.wave, store.lane);
}

}  // namespace attest
