attest_layer(fuzz USES reference oracles kernels bundles)
