# A user's project. It takes attest from an installation, or from the git URL in ATTEST_GIT.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(ATTEST_GIT)
  include(FetchContent)
  FetchContent_Declare(attest GIT_REPOSITORY ${ATTEST_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(attest)
else()
  find_package(attest REQUIRED)
endif()
find_package(GTest REQUIRED)

add_executable(my_kernel_test my_kernel_test.cpp)
target_link_libraries(my_kernel_test PRIVATE attest::attest GTest::gtest)
