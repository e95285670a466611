# The executor needs LLVM 22's static libraries, and an x86-64 host. LLVM's own CMake package is not used: it
# insists on every library and tool that LLVM was built with.
option(ATTEST_WITH_EXECUTOR "Build the CDNA executor if LLVM 22 is found" ON)
set(has_executor OFF)
if(ATTEST_WITH_EXECUTOR AND EXISTS ${ATTEST_LLVM_PREFIX}/lib/libLLVMAMDGPUDisassembler.a
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(has_executor ON)
endif()

set(ATTEST_HAS_EXECUTOR ${has_executor} PARENT_SCOPE)

if(has_executor)
  attest_layer(kernels USES reference EXCLUDE "^rocm/(standin|home)/")
  include(rocm/rocm.cmake)
  target_compile_definitions(attest_kernels PUBLIC ATTEST_HAS_EXECUTOR)
  attest_ask_llvm(llvm_libraries --link-static --libfiles amdgpudisassembler debuginfodwarf demangle object)
  separate_arguments(llvm_libraries)
  find_library(ATTEST_ZLIB z REQUIRED)
  find_library(ATTEST_ZSTD zstd REQUIRED)
  target_include_directories(attest_kernels SYSTEM PRIVATE ${ATTEST_LLVM_PREFIX}/include)
  target_link_libraries(attest_kernels PRIVATE ${llvm_libraries} ${ATTEST_ZLIB} ${ATTEST_ZSTD} rt)
  target_link_options(attest_kernels INTERFACE LINKER:--gc-sections)
  # Every lane loop asks for vectors, though a few call the C library. No vector crosses a call, whatever -Wpsabi fears.
  target_compile_options(attest_kernels PRIVATE -Wno-psabi $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  # Gathers are slower than plain loads on most processors, and far slower with Intel's fix for Downfall.
  target_compile_options(attest_kernels PRIVATE $<$<CXX_COMPILER_ID:Clang>:-mno-gather -mno-scatter>)
else()
  message(STATUS "LLVM 22 not found: building without the device cpu")
  attest_layer(kernels USES reference EXCLUDE "^executor/" "^rocm/" "^engines/host/" "^engines/aiter/checkout_")
endif()

include(engines/builtin/builtin.cmake)
include(engines/reference/reference.cmake)
include(gpu/gpu.cmake)
include(engines/cudnn/cudnn.cmake)
