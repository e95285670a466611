attest_layer(bundles USES reference oracles EXCLUDE "^hdf5/worker/")

# Only this program links HDF5, whose parser can crash on a damaged file.
find_package(HDF5 1.10.5 REQUIRED COMPONENTS C)
find_library(ATTEST_LIBDEFLATE deflate REQUIRED)
file(GLOB worker_sources CONFIGURE_DEPENDS hdf5/worker/*.cpp)
add_executable(attest-hdf5 ${worker_sources} hdf5/dataset.cpp)
attest_compile_settings(attest-hdf5)
target_include_directories(attest-hdf5 PRIVATE ${PROJECT_BINARY_DIR}/include/bundles)
target_link_libraries(attest-hdf5 PRIVATE attest_reference HDF5::HDF5 ${ATTEST_LIBDEFLATE})
set_target_properties(attest-hdf5 PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS attest-hdf5 COMPONENT runtime)

add_dependencies(attest_bundles attest-hdf5)
set_property(SOURCE hdf5/file.cpp PROPERTY COMPILE_DEFINITIONS ATTEST_BUILT_WORKER="$<TARGET_FILE:attest-hdf5>")
set_property(SOURCE golden/bundle.cpp PROPERTY COMPILE_DEFINITIONS ATTEST_VERSION="${PROJECT_VERSION}")
