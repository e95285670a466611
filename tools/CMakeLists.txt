find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp reports/*.cpp)
add_executable(attest ${cli_sources})
attest_compile_settings(attest)
# Nothing here is hot, and optimising it would take a good part of the build.
target_compile_options(attest PRIVATE -O0)
target_include_directories(attest PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(attest PRIVATE ATTEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(attest PRIVATE attest_fuzz CLI11::CLI11)
set_target_properties(attest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The programs behind tools/bench. They are built with the tests, so that they keep compiling.
if(ATTEST_BUILD_TESTS)
  add_executable(attest_stages benchmarks/stages.cpp)
  attest_compile_settings(attest_stages)
  target_link_libraries(attest_stages PRIVATE attest_fuzz)
  add_custom_target(attest_benchmarks DEPENDS attest_stages)
endif()
