attest_layer(fuzz USES reference oracles kernels bundles)
target_link_libraries(attest_fuzz PRIVATE OpenMP::OpenMP_CXX)
