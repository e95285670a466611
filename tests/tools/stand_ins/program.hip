// A HIP program that does what its argument names.
#include <hip/hip_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>

__global__ void count_up(int* values, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = index;  // the store
}

__global__ void reverse(int* values, bool waits) {
  __shared__ int staged[128];
  staged[threadIdx.x] = values[threadIdx.x];
  if (waits) __syncthreads();
  values[threadIdx.x] = staged[127 - threadIdx.x];
}

__global__ void follow(int** pointer) { **pointer = 7; }
__global__ void talk() { printf("hello\n"); }

void print_properties() {
  hipDeviceProp_t device;
  int units = 0;
  if (hipGetDeviceProperties(&device, 0) || hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0))
    return;
  printf("%s %d %d %zu %d %d %d\n", device.gcnArchName, device.multiProcessorCount, units, device.sharedMemPerBlock,
         device.warpSize, device.maxThreadsPerMultiProcessor, device.l2CacheSize);
}

int main(int, char** arguments) {
  const std::string asked = arguments[1];
  const auto wants = [&](const char* what) { return asked.find(what) != std::string::npos; };
  int* values = nullptr;
  int** pointer = nullptr;
  int host[129] = {};
  if (hipMalloc(&values, 128 * sizeof(int)) || hipMalloc(&pointer, sizeof values)) return 9;
  if (wants("nothing")) return 0;
  count_up<<<2, 64>>>(values, 128);
  count_up<<<3, 64>>>(values, wants("overrun") ? 129 : 128);
  reverse<<<1, 128>>>(values, !wants("race"));
  (void)hipMemcpy(pointer, &values, sizeof values, hipMemcpyHostToDevice);
  follow<<<1, 1>>>(pointer);
  if (wants("fork")) {
    if (fork() == 0) _exit(hipMemset(values, 0, 8));
    wait(nullptr);
  }
  if (wants("printf")) talk<<<1, 1>>>();
  if (wants("graph")) (void)hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal);
  if (wants("attribute")) (void)hipDeviceGetAttribute(host, hipDeviceAttributeMaxTexture1DWidth, 0);
  if (wants("properties")) print_properties();
  (void)hipMemcpy(host, values, (wants("copy") ? 129 : 128) * sizeof(int), hipMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[1]);
  return wants("exit") ? 5 : 0;
}
