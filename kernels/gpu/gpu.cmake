# The runtimes are loaded at run time. A build needs CUDA's headers for the device cuda, and nothing for the device hip.
include(${PROJECT_SOURCE_DIR}/tools/cmake/DeviceCode.cmake)

option(ATTEST_WITH_CUDA "Build the device cuda if CUDA's headers are found" ON)
find_path(ATTEST_CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)

block()
  set(here ${CMAKE_CURRENT_LIST_DIR})
  set(hip_headers ${PROJECT_SOURCE_DIR}/reference/hip)
  attest_embed_device_code(attest_kernels scan ${here}/scan.hip HOPPER
                           HEADERS ${here}/scan.hpp ${hip_headers}/platform.hpp ${hip_headers}/arguments.hpp)
  target_link_libraries(attest_kernels PRIVATE ${CMAKE_DL_LIBS})

  if(ATTEST_WITH_CUDA AND ATTEST_CUDA_INCLUDE_DIR)
    set_property(SOURCE ${here}/session.cpp APPEND PROPERTY COMPILE_DEFINITIONS ATTEST_HAS_CUDA)
    set_property(SOURCE ${here}/cuda_driver.cpp PROPERTY COMPILE_OPTIONS -idirafter ${ATTEST_CUDA_INCLUDE_DIR})
  else()
    message(STATUS "CUDA's headers were not found: building without the device cuda")
    set_property(SOURCE ${here}/cuda_driver.cpp PROPERTY HEADER_FILE_ONLY ON)
  endif()
endblock()
