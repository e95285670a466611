attest_layer(oracles USES reference)

find_package(Boost REQUIRED CONFIG)
# Only Highway's headers are used.
find_path(ATTEST_HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
target_include_directories(attest_oracles SYSTEM PRIVATE ${ATTEST_HIGHWAY_INCLUDE})
target_link_libraries(attest_oracles PRIVATE Boost::headers OpenMP::OpenMP_CXX)
