// Shared by scan.hip and its launcher.
#pragma once

namespace attest::gpu {

inline constexpr __UINT64_TYPE__ kScanChunk = 1 << 16;

struct ScanArguments {
  __UINT64_TYPE__ start;  // 8-byte aligned
  __UINT64_TYPE__ poison;
  __UINT64_TYPE__ marks;  // a byte for each chunk
};

}  // namespace attest::gpu
