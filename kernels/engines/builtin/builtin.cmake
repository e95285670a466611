include(${PROJECT_SOURCE_DIR}/tools/cmake/DeviceCode.cmake)

block()
  set(here ${CMAKE_CURRENT_LIST_DIR})
  file(GLOB headers CONFIGURE_DEPENDS ${here}/device/*.hpp ${here}/arguments.hpp ${here}/fault.hpp)
  # With MFMA results in VGPRs, the softmax needs no copies out of the accumulation registers.
  set(common ${here}/device/forward.hip LINES HEADERS ${headers} OPTIONS -mllvm -amdgpu-mfma-vgpr-form)
  attest_embed_device_code(attest_kernels builtin_clean ${common} -DATTEST_FAULT_HOOKS=false)
  attest_embed_device_code(attest_kernels builtin_hooked ${common} -DATTEST_FAULT_HOOKS=true)
endblock()
