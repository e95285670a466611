# Finds LLVM 22 wherever it is installed: Debian names its programs with the version, and conda-forge without.
function(attest_is_llvm_22 result candidate)
  execute_process(COMMAND ${candidate} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^22\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(ATTEST_LLVM_CONFIG NAMES llvm-config-22 llvm-config NAMES_PER_DIR
             HINTS ${CMAKE_CURRENT_LIST_DIR}/../../.toolchain/bin VALIDATOR attest_is_llvm_22)

function(attest_ask_llvm variable)
  execute_process(COMMAND ${ATTEST_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

if(ATTEST_LLVM_CONFIG)
  attest_ask_llvm(ATTEST_LLVM_PREFIX --prefix)
  # conda-forge puts the other libraries in the same place.
  list(APPEND CMAKE_PREFIX_PATH ${ATTEST_LLVM_PREFIX})

  # pip names the compiler that built Python, which nobody has chosen.
  if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}) AND EXISTS ${ATTEST_LLVM_PREFIX}/bin/clang++)
    set(CMAKE_C_COMPILER ${ATTEST_LLVM_PREFIX}/bin/clang CACHE FILEPATH "")
    set(CMAKE_CXX_COMPILER ${ATTEST_LLVM_PREFIX}/bin/clang++ CACHE FILEPATH "")
    foreach(kind EXE SHARED MODULE)
      set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
    endforeach()
  endif()
endif()
