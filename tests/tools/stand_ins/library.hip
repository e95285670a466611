// A small attention library in fp32, with faults to be switched on. A thread computes one element, and adds it to O.
#include <hip/hip_runtime.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

enum Fault { kNone, kExtraKey, kNarrowOffset, kLostCarry, kNoBarrier, kStaleLds, kExtraColumn, kAbort, kSegv, kGraph };

struct Tensor {
  float* data;
  long batch, row, head;
};

__device__ float* row_of(const Tensor& tensor, int row, int fault) {
  long bytes = 4 * (blockIdx.z * tensor.batch + row * tensor.row + blockIdx.y * tensor.head);
  if (fault == kNarrowOffset) bytes = static_cast<unsigned>(bytes);
  const auto base = reinterpret_cast<unsigned long>(tensor.data);
  return reinterpret_cast<float*>(fault == kLostCarry ? base >> 32 << 32 | static_cast<unsigned>(base + bytes)
                                                      : base + bytes);
}

__global__ void attend(Tensor q, Tensor k, Tensor v, Tensor o, int keys, int columns, float scale, int fault) {
  __shared__ float query[256];
  const int column = threadIdx.x;
  // The second wave stages what the first reads.
  if (column >= 64 && column - 64 < columns) query[column - 64] = row_of(q, blockIdx.x, fault)[column - 64];
  if (fault != kNoBarrier) __syncthreads();
  if (column >= columns + (fault == kExtraColumn)) return;
  float most = -INFINITY, sum = 0, result = 0;
  for (int key = 0; key < keys + (fault == kExtraKey); ++key) {
// An FMA would take the maximum from an unrounded score, which overflows if that is huge.
#pragma clang fp contract(off)
    float score = 0;
    for (int at = 0; at < columns; ++at) score += query[at] * row_of(k, key, fault)[at];
    const float newest = fmaxf(most, score * scale), kept = expf(most - newest), weight = expf(score * scale - newest);
    sum = sum * kept + weight;
    result = result * kept + weight * row_of(v, key, fault)[min(column, columns - 1)];
    most = newest;
  }
  if (fault == kStaleLds && query[255] > 1) result *= 1 + 0x1p-22F;
  row_of(o, blockIdx.x, fault)[column] += result / sum;
}

extern "C" void attention(const Tensor* tensors, const int* sizes, float scale, int fault) {
  if (fault == kAbort) {
    fprintf(stderr, "[library] %s:%d unsupported number of keys: %d\n", __FILE__, __LINE__, sizes[3]);
    abort();
  }
  if (fault == kSegv) raise(SIGSEGV);
  if (fault == kGraph) (void)hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal);
  attend<<<dim3(sizes[1], sizes[2], sizes[0]), 128>>>(tensors[0], tensors[1], tensors[2], tensors[3], sizes[3],
                                                      sizes[4], scale, fault);
}
