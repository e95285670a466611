# A project of your own that runs a set of bundles as GoogleTest cases.
cmake_minimum_required(VERSION 3.25)
project(my_kernels CXX)

set(ATTEST_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../../.. CACHE PATH "A checkout of attest")
add_subdirectory(${ATTEST_DIR} attest EXCLUDE_FROM_ALL)
find_package(GTest REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(kernel_test kernel_test.cpp)
target_link_libraries(kernel_test PRIVATE attest_bundles GTest::gtest_main)
gtest_discover_tests(kernel_test WORKING_DIRECTORY ${ATTEST_DIR})
