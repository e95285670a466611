attest_layer(oracles USES reference)
