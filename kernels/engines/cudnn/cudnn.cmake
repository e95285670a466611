# Opt-in, because the frontend's headers take minutes to compile. cuDNN itself is loaded at run time.
set(ATTEST_CUDNN_FRONTEND "" CACHE PATH "The folder that holds cudnn_frontend.h; builds the engine cudnn")

block()
  set(here ${CMAKE_CURRENT_LIST_DIR})
  if(ATTEST_CUDNN_FRONTEND)
    find_path(ATTEST_CUDNN_INCLUDE_DIR cudnn.h HINTS ${ATTEST_CUDA_INCLUDE_DIR} REQUIRED)
    if(NOT EXISTS ${ATTEST_CUDNN_FRONTEND}/cudnn_frontend.h OR NOT ATTEST_WITH_CUDA OR NOT ATTEST_CUDA_INCLUDE_DIR)
      message(FATAL_ERROR "The engine cudnn needs CUDA's headers, and cudnn_frontend.h in ${ATTEST_CUDNN_FRONTEND}")
    endif()
    set_property(SOURCE ${here}/frontend.cpp PROPERTY COMPILE_OPTIONS -O0 -isystem${ATTEST_CUDNN_FRONTEND}
                 -idirafter${ATTEST_CUDNN_INCLUDE_DIR} -idirafter${ATTEST_CUDA_INCLUDE_DIR})
    # Clang refuses a header that was precompiled at another level of optimisation.
    set_property(SOURCE ${here}/frontend.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    set_property(SOURCE engine_registry.cpp APPEND PROPERTY COMPILE_DEFINITIONS ATTEST_HAS_CUDNN)
  else()
    set_property(SOURCE ${here}/frontend.cpp ${here}/cudnn_engine.cpp PROPERTY HEADER_FILE_ONLY ON)
  endif()
endblock()
