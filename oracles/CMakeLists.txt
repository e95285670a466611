attest_layer(oracles USES reference)

# Only their headers are used.
find_path(ATTEST_BOOST_INCLUDE boost/multiprecision/cpp_bin_float.hpp REQUIRED)
find_path(ATTEST_HIGHWAY_INCLUDE hwy/highway.h REQUIRED)
target_include_directories(attest_oracles SYSTEM PRIVATE ${ATTEST_BOOST_INCLUDE} ${ATTEST_HIGHWAY_INCLUDE})
