if(NOT ATTEST_HAS_EXECUTOR OR NOT ATTEST_DEVICE_COMPILER)
  return()
endif()

add_executable(run_mfma run_mfma.cpp ../kernels/executor/bench.cpp)
attest_compile_settings(run_mfma)
target_compile_options(run_mfma PRIVATE -O0)
target_compile_definitions(run_mfma PRIVATE ATTEST_DEVICE_COMPILER="${ATTEST_DEVICE_COMPILER}")
target_include_directories(run_mfma PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(run_mfma PRIVATE attest_kernels GTest::gtest)

# The interpreter is chosen when the test runs, not when it is configured.
add_test(NAME ExecutorMatrix.AgreesWithMmasim
  COMMAND sh -c [[exec "${ATTEST_PYTHON:-python3}" "$@"]] sh
          ${CMAKE_CURRENT_SOURCE_DIR}/agree_with_mmasim.py $<TARGET_FILE:run_mfma> 65536)
set_tests_properties(ExecutorMatrix.AgreesWithMmasim PROPERTIES
  SKIP_RETURN_CODE 77 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
