# attest_native.judge, the oracle and the bound for Python. It is built for the interpreter that pip or tools/setup names.
if(NOT Python_EXECUTABLE)
  return()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(attest_judge STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
                    module.cpp common_gain.cpp given_call.cpp judgement.cpp)
attest_compile_settings(attest_judge)
target_link_libraries(attest_judge PRIVATE attest_fuzz)
# PyTorch has its own copies of fmt and the C++ library.
target_link_options(attest_judge PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS attest_judge LIBRARY DESTINATION . COMPONENT judge EXCLUDE_FROM_ALL)

# With build/python on $PYTHONPATH, the package runs from the checkout.
set(packages ${PROJECT_BINARY_DIR}/python)
set_target_properties(attest_judge PROPERTIES OUTPUT_NAME judge LIBRARY_OUTPUT_DIRECTORY ${packages}/attest_native)
file(MAKE_DIRECTORY ${packages}/attest_native/bin)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/python/attest ${packages}/attest SYMBOLIC)
file(CREATE_LINK ../../../attest ${packages}/attest_native/bin/attest SYMBOLIC)
