# build/rocm is shaped like an installation of ROCm. See docs/rocm-environment.md.
include(GNUInstallDirs)
set(rocm_home ${PROJECT_BINARY_DIR}/rocm)
set(installed_home ${CMAKE_INSTALL_LIBDIR}/attest/rocm)
file(RELATIVE_PATH home_from_program /${CMAKE_INSTALL_BINDIR} /${installed_home})
file(RELATIVE_PATH program_from_home /${installed_home} /${CMAKE_INSTALL_BINDIR}/attest)
set_property(SOURCE rocm/environment.cpp PROPERTY COMPILE_DEFINITIONS
             ATTEST_BUILT_ROCM="${rocm_home}" ATTEST_INSTALLED_ROCM="${home_from_program}"
             ATTEST_BUILT_LLVM="${ATTEST_LLVM_PREFIX}/bin")

# It is loaded into other people's programs, so it brings no library along and exports only its calls.
file(GLOB standin_sources CONFIGURE_DEPENDS rocm/standin/*.cpp)
add_library(attest_hip_standin SHARED ${standin_sources})
attest_compile_settings(attest_hip_standin)
target_include_directories(attest_hip_standin PRIVATE ${PROJECT_BINARY_DIR}/include/kernels)
target_link_libraries(attest_hip_standin PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(attest_hip_standin PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/standin/versions.map)
set_target_properties(attest_hip_standin PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7
                      LIBRARY_OUTPUT_DIRECTORY ${rocm_home}/lib)

file(GLOB_RECURSE home_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR}/home ${CMAKE_CURRENT_LIST_DIR}/home/*)
foreach(home_file IN LISTS home_files)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/home/${home_file} ${rocm_home}/${home_file} COPYONLY)
endforeach()
file(MAKE_DIRECTORY ${rocm_home}/lib ${rocm_home}/python)
# Extensions link these. What they need of them is inline, in home/include.
foreach(library c10_hip torch_hip)
  file(CONFIGURE OUTPUT ${rocm_home}/lib/lib${library}.so CONTENT "/* An empty linker script. */\n")
endforeach()
foreach(major 5 6)
  file(CREATE_LINK libamdhip64.so.7 ${rocm_home}/lib/libamdhip64.so.${major} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/python/attest ${rocm_home}/python/attest SYMBOLIC)
file(CREATE_LINK ../attest ${rocm_home}/attest SYMBOLIC)
if(NOT IS_SYMLINK ${PROJECT_BINARY_DIR}/standin)
  file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/standin)
  file(CREATE_LINK rocm/lib ${PROJECT_BINARY_DIR}/standin SYMBOLIC)
endif()

if(PROJECT_IS_TOP_LEVEL)
  # A wheel can hold no links, so they are not part of the component `runtime`. See environment.cpp.
  set(links "/lib/libamdhip64\\.so(\\.[56])?$")
  install(DIRECTORY ${rocm_home}/ DESTINATION ${installed_home} USE_SOURCE_PERMISSIONS COMPONENT runtime
          REGEX "/rocm/(python/)?attest$|${links}" EXCLUDE)
  set(starter ${CMAKE_CURRENT_BINARY_DIR}/start-attest)
  file(GENERATE OUTPUT ${starter} CONTENT "#!/bin/sh\nexec \"$(dirname \"$0\")/${program_from_home}\" \"$@\"\n")
  install(PROGRAMS ${starter} DESTINATION ${installed_home} RENAME attest COMPONENT runtime)
  install(DIRECTORY ${rocm_home}/lib DESTINATION ${installed_home} FILES_MATCHING REGEX ${links})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/python/attest DESTINATION ${installed_home}/python
          PATTERN __pycache__ EXCLUDE)
endif()
