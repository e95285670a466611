# A project of your own that runs a set of bundles as GoogleTest cases. It takes attest from an installation, or
# builds it from the git URL in ATTEST_GIT.
cmake_minimum_required(VERSION 3.25)
project(my_kernels CXX)

if(ATTEST_GIT)
  include(FetchContent)
  FetchContent_Declare(attest GIT_REPOSITORY ${ATTEST_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(attest)
else()
  find_package(attest REQUIRED)
endif()
find_package(GTest REQUIRED)

add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE attest::attest GTest::gtest_main)
