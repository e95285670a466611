# One ctest test per file. $ATTEST_PYTHON is read when the tests run; tools/test sets it.
file(GLOB test_files CONFIGURE_DEPENDS test_*.py)
foreach(test_file IN LISTS test_files)
  cmake_path(GET test_file STEM name)
  add_test(NAME tools.${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND sh -c "exec \"\${ATTEST_PYTHON:-python3}\" -m pytest -q -rs \"$0\"" ${test_file})
  # These are the slowest tests, so they start first.
  set_tests_properties(tools.${name} PROPERTIES ENVIRONMENT ATTEST_PROGRAM=$<TARGET_FILE:attest> COST 100)
endforeach()
