cmake_minimum_required(VERSION 3.25)
include(tools/cmake/Toolchain.cmake)
project(attest VERSION 0.1.0 LANGUAGES C CXX)

option(ATTEST_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ATTEST_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(tools/cmake/Layers.cmake)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

set(ATTEST_FMT fmt::fmt)
if(SKBUILD)
  # A wheel also runs where the C++ library is older than the compiler's.
  add_link_options(-static-libstdc++ -static-libgcc)
  set(ATTEST_FMT fmt::fmt-header-only)
endif()

add_subdirectory(reference)
add_subdirectory(oracles)
add_subdirectory(kernels)
add_subdirectory(bundles)
add_subdirectory(fuzz)
add_subdirectory(tools)
include(tools/cmake/Packaging.cmake)

if(ATTEST_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
