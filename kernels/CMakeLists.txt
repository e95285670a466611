attest_layer(kernels USES reference)
include(engines/builtin/builtin.cmake)
