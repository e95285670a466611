# The runtimes are loaded at run time; a build needs only their headers.
include(${PROJECT_SOURCE_DIR}/tools/cmake/DeviceCode.cmake)

option(ATTEST_WITH_HIP "Build the device hip if HIP's headers are found" ON)
option(ATTEST_WITH_CUDA "Build the device cuda if CUDA's headers are found" ON)
find_path(ATTEST_HIP_INCLUDE_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
find_path(ATTEST_CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)

block()
  set(here ${CMAKE_CURRENT_LIST_DIR})
  set(hip_headers ${PROJECT_SOURCE_DIR}/reference/hip)
  attest_embed_device_code(attest_kernels scan ${here}/scan.hip HOPPER
                           HEADERS ${here}/scan.hpp ${hip_headers}/platform.hpp ${hip_headers}/arguments.hpp)
  target_link_libraries(attest_kernels PRIVATE ${CMAKE_DL_LIBS})

  foreach(runtime HIP CUDA)
    string(TOLOWER ${runtime} name)
    set(driver ${here}/${name}_driver.cpp)
    if(ATTEST_WITH_${runtime} AND ATTEST_${runtime}_INCLUDE_DIR)
      set_property(SOURCE ${here}/session.cpp APPEND PROPERTY COMPILE_DEFINITIONS ATTEST_HAS_${runtime})
      set_property(SOURCE ${driver} PROPERTY COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__)
      set_property(SOURCE ${driver} PROPERTY COMPILE_OPTIONS -idirafter ${ATTEST_${runtime}_INCLUDE_DIR})
    else()
      message(STATUS "${runtime}'s headers were not found: building without the device ${name}")
      set_property(SOURCE ${driver} PROPERTY HEADER_FILE_ONLY ON)
    endif()
  endforeach()
endblock()
