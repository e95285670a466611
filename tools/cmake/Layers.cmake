# Compiler settings shared by every target of the project.
function(attest_compile_settings target)
  # Contraction would make results depend on the compiler and the SIMD level.
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno
                              -fopenmp-simd>)
  if(ATTEST_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Werror>)
  endif()
endfunction()

# attest_precompile(TARGET [header...]) saves over a third of the build. It would defeat a compiler cache.
function(attest_precompile target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/precompiled.hpp ${ARGN})
  endif()
endfunction()

# attest_layer(NAME [USES layer...] [EXCLUDE regex...]) makes the current folder the library attest_NAME.
# Its headers are visible as "attest/NAME/..." only to layers that use it, so an include against the
# direction of the design does not compile.
function(attest_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;EXCLUDE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(pattern IN LISTS arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${pattern})
  endforeach()

  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root}/attest)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/attest/${name} SYMBOLIC)

  add_library(attest_${name} STATIC ${sources})
  target_include_directories(attest_${name} PUBLIC $<BUILD_INTERFACE:${include_root}>)
  target_compile_features(attest_${name} PUBLIC cxx_std_20)
  attest_compile_settings(attest_${name})
  attest_precompile(attest_${name})
  foreach(used IN LISTS arg_USES)
    target_link_libraries(attest_${name} PUBLIC attest_${used})
  endforeach()
endfunction()
