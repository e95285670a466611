add_executable(oracles_dump_cases dump_cases.cpp ../random_blueprints.cpp)
attest_compile_settings(oracles_dump_cases)
target_compile_options(oracles_dump_cases PRIVATE -O0)
target_include_directories(oracles_dump_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(oracles_dump_cases PRIVATE attest_oracles)

# The interpreter is chosen when the test runs, not when it is configured.
add_test(NAME Oracles.AgreeWithPyTorch
  COMMAND sh -c [[exec "${ATTEST_PYTHON:-python3}" "$@"]] sh
          ${CMAKE_CURRENT_SOURCE_DIR}/agree_with_pytorch.py $<TARGET_FILE:oracles_dump_cases> 1000)
set_tests_properties(Oracles.AgreeWithPyTorch PROPERTIES SKIP_RETURN_CODE 77)
