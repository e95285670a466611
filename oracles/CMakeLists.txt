attest_layer(oracles USES reference)

find_package(Boost REQUIRED CONFIG)
find_package(hwy REQUIRED CONFIG)
target_link_libraries(attest_oracles PRIVATE Boost::headers hwy::hwy OpenMP::OpenMP_CXX)
