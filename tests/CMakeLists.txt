find_package(GTest REQUIRED)
include(GoogleTest)

# attest_tests(FOLDER library...) builds tests/FOLDER/**/*_test.cpp into one program, FOLDER_tests, with the
# folder's other .cpp files as its helpers. Tests run in the repository root.
function(attest_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /tests/oracles/pytorch/)
  if(NOT ATTEST_HAS_EXECUTOR OR NOT ATTEST_DEVICE_COMPILER)
    list(FILTER sources EXCLUDE REGEX /tests/kernels/executor/)
  endif()
  if(NOT sources)
    return()
  endif()
  string(REPLACE "/" "_" target ${folder}_tests)
  add_executable(${target} ${sources})
  attest_compile_settings(${target})
  attest_precompile(${target} <gmock/gmock.h>)
  # Optimising test bodies costs more build time than it saves at run time.
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

attest_tests(reference attest_reference)
attest_tests(oracles attest_oracles)
set_source_files_properties(oracles/kernel_model.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
add_subdirectory(oracles/pytorch)
attest_tests(kernels attest_kernels)
set_source_files_properties(kernels/executor/bench.cpp PROPERTIES
  COMPILE_DEFINITIONS ATTEST_DEVICE_COMPILER="${ATTEST_DEVICE_COMPILER}")
set_property(SOURCE kernels/executor/wait_state_scan_test.cpp PROPERTY INCLUDE_DIRECTORIES
             ${PROJECT_BINARY_DIR}/kernels/attest_kernels_embedded)
find_program(ATTEST_LLC llc PATHS ${ATTEST_LLVM_PREFIX}/bin NO_DEFAULT_PATH
             DOC "LLVM 22's llc, with which a test compares the wait-state table")
if(ATTEST_LLC)
  set_property(SOURCE kernels/executor/wait_state_llc.cpp PROPERTY COMPILE_DEFINITIONS ATTEST_LLC="${ATTEST_LLC}")
endif()
add_subdirectory(mmasim)
attest_tests(bundles attest_bundles)
attest_tests(fuzz attest_fuzz)
add_subdirectory(tools)

if(TARGET attest_hip_standin)
  add_dependencies(fuzz_tests attest)  # which the stand-in starts
  set_property(SOURCE fuzz/gpu_device_test.cpp PROPERTY COMPILE_DEFINITIONS
               ATTEST_STANDIN="$<TARGET_FILE:attest_hip_standin>")
endif()

option(ATTEST_BUILD_LIBFUZZER "Build the libFuzzer target on the readers (needs clang)" OFF)
if(ATTEST_BUILD_LIBFUZZER)
  add_subdirectory(libfuzzer)
endif()
