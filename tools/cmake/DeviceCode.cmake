include_guard(GLOBAL)

find_program(ATTEST_DEVICE_COMPILER clang++ PATHS ${ATTEST_LLVM_PREFIX}/bin NO_DEFAULT_PATH
             DOC "clang 22, with its lld installed, for gfx942 and gfx950 code")
if(NOT ATTEST_DEVICE_COMPILER)
  message(STATUS "clang 22 was not found: building without device code")
endif()

# attest_embed_device_code(TARGET NAME SOURCE [HOPPER] [LINES] [HEADERS file...] [OPTIONS option...]) compiles a
# freestanding HIP file for gfx942 and gfx950 and links the code objects into TARGET, whose sources include
# "device_code/NAME.hpp" to get:
#
#   std::string_view attest::device_code::NAME(std::string_view arch);
#
# With HOPPER it also holds PTX for "sm_90", which needs no CUDA toolkit; OPTIONS do not apply to that.
# With LINES the code objects hold line tables, which name files from the root of the repository.
# The view is empty for any other architecture, and in a build without the compiler. List the project's headers that
# SOURCE includes: clang writes no dependency file when it compiles for the device only.
function(attest_embed_device_code target name source)
  cmake_parse_arguments(PARSE_ARGV 3 arg "HOPPER;LINES" "" "HEADERS;OPTIONS")
  cmake_path(ABSOLUTE_PATH source)
  set(input ${source})
  set(folder ${CMAKE_CURRENT_BINARY_DIR})
  if(arg_LINES)
    set(folder ${PROJECT_SOURCE_DIR})
    cmake_path(RELATIVE_PATH input BASE_DIRECTORY ${folder})
    list(APPEND arg_OPTIONS -gline-tables-only -fdebug-compilation-dir=.)
  endif()
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded)
  set(stem ${root}/device_code/${name})
  set(objects "")
  set(images "")
  set(lookups "")
  if(ATTEST_DEVICE_COMPILER)
    set(archs gfx942 gfx950)
    if(arg_HOPPER)
      list(APPEND archs sm_90)
    endif()
    foreach(arch IN LISTS archs)
      if(arch STREQUAL "sm_90")
        set(object ${stem}_${arch}.ptx)
        set(flags -x cuda --cuda-path=${root}/no_toolkit --cuda-feature=+ptx80 -S)
      else()
        set(object ${stem}_${arch}.co)
        set(flags -x hip --no-gpu-bundle-output ${arg_OPTIONS} -c)
      endif()
      # Without a CUID the bytes, and so the route hashes, do not depend on the build folder.
      add_custom_command(OUTPUT ${object}
        COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ATTEST_DEVICE_COMPILER} ${flags} -std=c++20 -O2 -Wall -Wextra
                --offload-arch=${arch} --cuda-device-only -nogpulib -nogpuinc -ffp-contract=off -fuse-cuid=none
                ${input} -o ${object}
        WORKING_DIRECTORY ${folder}
        DEPENDS ${source} ${arg_HEADERS}
        COMMENT "Compiling ${name} for ${arch}"
        VERBATIM)
      list(APPEND objects ${object})
      set(symbol attest_${name}_${arch})
      string(APPEND images "
asm(R\"(.pushsection .rodata
  .balign 16
  ${symbol}: .incbin \"${object}\"
  ${symbol}_end:
  .popsection)\");
extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${symbol}[], ${symbol}_end[];
")
      string(APPEND lookups "  if (arch == \"${arch}\") return {${symbol}, ${symbol}_end};\n")
    endforeach()
  endif()

  file(CONFIGURE OUTPUT ${stem}.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
namespace attest::device_code {
std::string_view @name@(std::string_view arch);
}
]])
  file(CONFIGURE OUTPUT ${stem}.cpp @ONLY CONTENT [=[
#include "@name@.hpp"
@images@
std::string_view attest::device_code::@name@([[maybe_unused]] std::string_view arch) {
@lookups@  return {};
}
]=])
  set_source_files_properties(${stem}.cpp PROPERTIES OBJECT_DEPENDS "${objects}")
  target_sources(${target} PRIVATE ${stem}.cpp)
  target_include_directories(${target} PRIVATE ${root})
endfunction()
