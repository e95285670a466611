attest_layer(bundles USES reference oracles)
