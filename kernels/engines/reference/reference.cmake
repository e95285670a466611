include(${PROJECT_SOURCE_DIR}/tools/cmake/DeviceCode.cmake)

block()
  set(folder ${PROJECT_SOURCE_DIR}/reference/hip)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.hpp)
  attest_embed_device_code(attest_kernels reference ${folder}/kernels.hip HOPPER HEADERS ${headers}
                           OPTIONS -mllvm -amdgpu-mfma-vgpr-form)
endblock()
