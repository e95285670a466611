#pragma once

// Compiles a function again for AVX2 and for AVX-512, and picks one at load. Without contraction the bits are the same.
#ifdef __x86_64__
#define ATTEST_CLONED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define ATTEST_CLONED
#endif
