#include <malloc.h>

#include "commands.hpp"

namespace {

constexpr const char* kDescription = "Does this attention kernel compute what the graph asked for, and nothing else?";

constexpr const char* kFooter = R"(Engines:
  builtin              attest's own flash-attention kernel; builtin:fault=NAME plants a fault
  aiter[:DIR]          AITER's code objects in DIR, its hsa/ folder (default: $AITER_ASM_DIR)
  aiter:CHECKOUT       the same kernels, chosen and launched by that checkout's own Python and C++
  python:FILE.py:NAME  a function that calls your library on torch tensors (docs/host-code.md)
  reference            the whole contract in fp64, for gfx942, gfx950 and sm_90
  cudnn                NVIDIA's cuDNN, in a build with cudnn-frontend
  exec:COMMAND         a program that speaks attest's JSON Lines protocol (docs/protocol.md)

Exit status: 0 clean, 1 a finding, 2 bad usage or input, 3 could not judge.

Examples:
  attest check --shape 1x8x2048x128 --causal
  attest fuzz --engine aiter:aiter/hsa --arch gfx950 --time 60s --out run/
  attest check run/findings/ --engine aiter:aiter/hsa --arch gfx950)";

}  // namespace

int main(int argc, char** argv) {
  using namespace attest::cli;
  // Each case frees what the next allocates, and memory given back to the system must be faulted in and zeroed again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
  return Command::main(argc, argv, kDescription, kFooter, [](Command& root) {
    declare_check(root);
    declare_judge(root);
    declare_shrink(root);
    declare_trace(root);
    declare_scan(root);
#ifdef ATTEST_HAS_EXECUTOR
    declare_run(root);
#endif
    declare_fuzz(root);
    declare_merge(root);
    declare_report(root);
    declare_bundle(root);
    declare_route(root);
    declare_doctor(root);
  });
}
