attest_layer(kernels USES reference)
