# The readers are compiled again here, instrumented, so that the rest of the build stays as it is.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/reference/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(blueprint|blueprint_of|feature|process|verdict)\\.cpp$")
foreach(name sources/buffer_plan buffer_runs sources/readings hipdnn/integers hipdnn/loader hipdnn/meta
             hipdnn/older_forms hipdnn/sweep hipdnn/tensor_files)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/bundles/${name}.cpp)
endforeach()

add_executable(readers_fuzzer readers.cpp ${sources})
attest_compile_settings(readers_fuzzer)
target_include_directories(readers_fuzzer PRIVATE $<TARGET_PROPERTY:attest_bundles,INTERFACE_INCLUDE_DIRECTORIES>)
set(sanitizers -fsanitize=fuzzer,address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(readers_fuzzer PRIVATE ${sanitizers} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(readers_fuzzer PRIVATE ${sanitizers})
target_link_libraries(readers_fuzzer PRIVATE fmt::fmt nlohmann_json::nlohmann_json ${ATTEST_XXHASH})
