# The executor needs LLVM 22 as a shared library, and an x86-64 host. LLVM's own CMake package is not used: it
# insists on every library and tool that LLVM was built with.
option(ATTEST_WITH_EXECUTOR "Build the CDNA executor if LLVM 22 is found" ON)
find_program(ATTEST_LLVM_CONFIG NAMES llvm-config-22)
set(has_executor OFF)
if(ATTEST_WITH_EXECUTOR AND ATTEST_LLVM_CONFIG AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  execute_process(COMMAND ${ATTEST_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_path(ATTEST_LLVM_INCLUDE_DIR llvm-c/Disassembler.h PATHS ${llvm_prefix}/include NO_DEFAULT_PATH)
  find_library(ATTEST_LLVM_LIBRARY NAMES LLVM-22 LLVM PATHS ${llvm_prefix}/lib NO_DEFAULT_PATH)
  if(ATTEST_LLVM_INCLUDE_DIR AND ATTEST_LLVM_LIBRARY)
    set(has_executor ON)
  endif()
endif()

set(ATTEST_HAS_EXECUTOR ${has_executor} PARENT_SCOPE)

if(has_executor)
  attest_layer(kernels USES reference EXCLUDE "^rocm/(standin|home)/")
  include(rocm/rocm.cmake)
  target_compile_definitions(attest_kernels PUBLIC ATTEST_HAS_EXECUTOR)
  target_include_directories(attest_kernels SYSTEM PRIVATE ${ATTEST_LLVM_INCLUDE_DIR})
  target_link_libraries(attest_kernels PRIVATE ${ATTEST_LLVM_LIBRARY} OpenMP::OpenMP_CXX)
  # Every lane loop asks for vectors, though a few call the C library. No vector crosses a call, whatever -Wpsabi fears.
  target_compile_options(attest_kernels PRIVATE -Wno-psabi $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
else()
  message(STATUS "LLVM 22 not found: building without the device cpu")
  attest_layer(kernels USES reference EXCLUDE "^executor/" "^rocm/" "^engines/host/" "^engines/aiter/checkout_")
endif()

include(engines/builtin/builtin.cmake)
include(engines/reference/reference.cmake)
include(gpu/gpu.cmake)
include(engines/cudnn/cudnn.cmake)
