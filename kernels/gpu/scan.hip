// Finds the chunks of a huge buffer that hold anything but poison, so that only those need be downloaded.
#include "../../reference/hip/platform.hpp"
#include "scan.hpp"

namespace attest::hip {

DEVICE void scan(const gpu::ScanArguments& args) {
  const Address chunk = args.start + workgroup_x() * gpu::kScanChunk;
  uint64_t difference = 0;
  for (Address word = chunk + 8 * thread_id(); word < chunk + gpu::kScanChunk; word += 8 * kThreads) {
    difference |= global<uint64_t>(word) ^ args.poison;
  }
  if (difference != 0) global<char>(args.marks + workgroup_x()) = 1;
}

KERNEL(mark_chunks, gpu::ScanArguments, scan, 16)

}  // namespace attest::hip
