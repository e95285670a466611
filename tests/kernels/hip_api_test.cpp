#include "attest/kernels/gpu/hip_api.hpp"

#include <gtest/gtest.h>

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__  // NOLINT(bugprone-reserved-identifier)
#include <hip/hip_runtime_api.h>
#endif

namespace attest::gpu::hip {
namespace {

TEST(HipApi, IsThatOfHipsHeader) {
#if defined(__HIP_PLATFORM_AMD__) && HIP_VERSION_MAJOR < 6
  EXPECT_EQ(sizeof(DeviceProperties), sizeof(hipDeviceProp_t));
  EXPECT_EQ(offsetof(DeviceProperties, arch_name), offsetof(hipDeviceProp_t, gcnArchName));
  for (const auto& [ours, theirs] : {std::pair{Error::Success, hipSuccess},
                                     {Error::OutOfMemory, hipErrorOutOfMemory},
                                     {Error::IllegalAddress, hipErrorIllegalAddress},
                                     {Error::LaunchTimeOut, hipErrorLaunchTimeOut},
                                     {Error::LaunchFailure, hipErrorLaunchFailure},
                                     {Error::NotSupported, hipErrorNotSupported}}) {
    EXPECT_EQ(static_cast<int>(ours), theirs);
  }
  for (const auto& [ours, theirs] : {std::pair{Copy::ToDevice, hipMemcpyHostToDevice},
                                     {Copy::ToHost, hipMemcpyDeviceToHost},
                                     {Copy::OnDevice, hipMemcpyDeviceToDevice}}) {
    EXPECT_EQ(static_cast<int>(ours), theirs);
  }
  for (const auto& [ours, theirs] : {std::pair{LaunchWord::Buffer, HIP_LAUNCH_PARAM_BUFFER_POINTER},
                                     {LaunchWord::BufferSize, HIP_LAUNCH_PARAM_BUFFER_SIZE},
                                     {LaunchWord::End, HIP_LAUNCH_PARAM_END}}) {
    EXPECT_EQ(static_cast<uintptr_t>(ours), reinterpret_cast<uintptr_t>(theirs));
  }
#else
  GTEST_SKIP() << "HIP 5's header, which has the first layout of the properties, is not installed";
#endif
}

}  // namespace
}  // namespace attest::gpu::hip
