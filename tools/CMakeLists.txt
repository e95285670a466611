find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp reports/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/cli/main\\.cpp$")
if(NOT ATTEST_HAS_EXECUTOR)
  list(FILTER cli_sources EXCLUDE REGEX "/cli/run\\.cpp$")
endif()
add_library(attest_cli STATIC ${cli_sources})
attest_compile_settings(attest_cli)
attest_precompile(attest_cli)
# Nothing here is hot, and optimising it would take a good part of the build.
target_compile_options(attest_cli PRIVATE -O0)
target_include_directories(attest_cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(attest_cli PRIVATE ATTEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(attest_cli PRIVATE attest_fuzz CLI11::CLI11)

# The linker keeps the first copy of a template. The layers' objects go first, or their hot loops would call the
# unoptimised std::string and std::vector of the CLI.
add_executable(attest cli/main.cpp $<TARGET_OBJECTS:attest_reference> $<TARGET_OBJECTS:attest_oracles>
  $<TARGET_OBJECTS:attest_kernels> $<TARGET_OBJECTS:attest_fuzz>)
attest_compile_settings(attest)
target_link_libraries(attest PRIVATE attest_cli attest_fuzz)
if(TARGET attest_hip_standin)
  add_dependencies(attest attest_hip_standin)
endif()
set_target_properties(attest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_subdirectory(python/native)
set_property(SOURCE cli/judge.cpp PROPERTY COMPILE_DEFINITIONS ATTEST_BUILT_PYTHON="${Python_EXECUTABLE}")

# The programs behind tools/bench. They are built with the tests, so that they keep compiling.
if(ATTEST_BUILD_TESTS)
  add_executable(attest_stages benchmarks/stages.cpp)
  attest_compile_settings(attest_stages)
  target_link_libraries(attest_stages PRIVATE attest_fuzz)
  add_subdirectory(benchmarks/gpu)
  add_executable(attest_detection benchmarks/detection.cpp benchmarks/peer_rules.cpp)
  attest_compile_settings(attest_detection)
  target_link_libraries(attest_detection PRIVATE attest_fuzz)
  add_custom_target(attest_benchmarks DEPENDS attest_stages attest_detection)
endif()
