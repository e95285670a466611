"""The ROCm-shaped folder: its compiler, its dressing of PyTorch, and AITER's own tests on top of both."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

ARCHITECTURES = ["gfx942", "gfx950"]


def needs(*flags, **env):
    command = [sys.executable, *flags, "-m", "attest.rocm.needs"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tools/python"), "ATTEST_REAL_ROCM": "/absent"} | env
    lines = subprocess.check_output(command, env=env, text=True).splitlines()
    return {name: (answer, text) for name, answer, text in (line.split("\t") for line in lines)}


def test_each_missing_need_says_what_to_install(hip_headers):
    assert {answer for answer, _ in needs().values()} == {"yes"}
    bare = needs("-S", PATH="")
    for name, advice in {
        "compiler": "apt-get install clang-22",
        "hip-headers": "pip install triton",
        "device-libraries": "pip install triton",
        "torch": "pip install torch",
        "triton": "pip install triton",
        "aiter-packages": "pandas",
    }.items():
        assert bare[name][0] == "no" and advice in bare[name][1]


def test_hipcc_without_headers_gives_the_same_advice(run, tmp_path):
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    env = {"ATTEST_PYTHON": str(tmp_path / "bare"), "ROCM_PATH": "/absent"}
    done = run("hipcc", "any.hip", env=env, status=None)
    assert done.returncode and done.stderr.count(needs("-S")["hip-headers"][1]) == 1


MAIN = r"""
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <cstdio>
void add_offset(float* values);
__global__ void fill(float* values, __half a, __hip_bfloat16 b) {
  values[threadIdx.x] = __half2float(hrcp(a)) + __bfloat162float(b * b) + exp2f(threadIdx.x) + tanhf(threadIdx.x * 50);
}
int main() {
  float *values, host[2];
  if (hipMalloc(&values, sizeof host)) return 1;
  fill<<<1, 2>>>(values, __float2half(4), __float2bfloat16(1.01f));
  add_offset(values);
  if (hipMemcpy(host, values, sizeof host, hipMemcpyDeviceToHost)) return 1;
  printf("%.6f %.6f\n", host[0], host[1]);
}
"""
OTHER = """
#include <hip/hip_runtime.h>
#ifdef __HIP_DEVICE_COMPILE__
#include "offset.h"
#else
#define OFFSET 0
#endif
static __global__ void add(float* values) { values[threadIdx.x] += OFFSET; }
void add_offset(float* values) { add<<<1, 2>>>(values); }
"""


def cache_misses(cache):
    lines = subprocess.check_output(["ccache", "-d", cache / "ccache", "--print-stats"], text=True).splitlines()
    return int(dict(line.split("\t") for line in lines)["cache_miss"])


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_program_builds_runs_and_is_rebuilt_only_where_it_changed(hosting, run, hip_headers, tmp_path, arch):
    cache = tmp_path / "cache"  # no other test may count in it
    hosting.environment["ATTEST_CACHE"] = str(cache)
    (tmp_path / "main.hip").write_text(MAIN)
    (tmp_path / "other.hip").write_text(OTHER)

    def output(offset):
        (tmp_path / "offset.h").write_text(f"#define OFFSET {offset}\n")
        run("hipcc", "-g", "main.hip", "other.hip", "-o", "program", arch=arch)
        return run("./program", arch=arch, launches=True).stdout

    # 1.01 rounds to 1 + 1/128, and its square to 1 + 2/128.
    assert output(10) == "12.265625 14.265625\n"
    before = cache_misses(cache)
    # Only the device's side of one source reads this header.
    assert output(20) == "22.265625 24.265625\n"
    assert cache_misses(cache) == before + 1


def test_a_failed_build_is_recorded_and_a_failed_probe_is_not(run, hip_headers, tmp_path):
    errors = tmp_path / "errors"
    options = {"env": {"ATTEST_COMPILE_ERRORS": str(errors)}, "status": None}
    assert run(
        "hipcc", "-mllvm", "-no-such-flag", "-x", "hip", "-E", "/dev/null", "-o", "/dev/null", **options
    ).returncode
    assert not errors.exists()
    (tmp_path / "wrong.hip").write_text("int main() { return undeclared; }\n")
    assert run("hipcc", "-c", "wrong.hip", **options).returncode
    (tmp_path / "unlinked.hip").write_text("int absent();\nint main() { return absent(); }\n")
    assert run("hipcc", "unlinked.hip", **options).returncode
    compiling, linking = errors.read_text().splitlines()
    assert "wrong.hip:1" in compiling and "undeclared" in compiling and "absent()" in linking


def test_another_sitecustomize_still_runs(python, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('mine')\n")
    done = python("import sys; print('torch' in sys.modules)", env={"PYTHONPATH": str(tmp_path / "own")})
    assert done.stdout == "mine\nFalse\n"


DRESSED = """
import copy, os, sys
import pytest, torch
from torch.utils._python_dispatch import TorchDispatchMode
from attest import Unsupported

arch, units = sys.argv[1], int(sys.argv[2])
assert torch.cuda.is_available() and torch.version.hip
properties = torch.cuda.get_device_properties("cuda:0")
assert properties.gcnArchName.startswith(arch) and properties.multi_processor_count == units
assert properties.total_memory > 0

for device in ("cuda", "cuda:0", 0, torch.device("cuda")):
    x = torch.ones(3, device=device)
    assert x.is_cuda and x.device == torch.device("cuda:0") and x.get_device() == 0
    assert x.cuda() is x and x.to(device) is x and x.to(torch.half, device=device).dtype == torch.half
assert (doubled := x * 2).to(x.device) is doubled
assert copy.deepcopy(x).equal(x) and "1." in repr(x) and x.new_zeros(1, device=x.device).is_cuda
assert not x.to("meta").is_cuda

# A move copies, in both directions.
host = torch.zeros(3)
moved = host.cuda()
fetched = moved.cpu()
moved += 1
assert host.sum() == 0 and fetched.sum() == 0

torch.set_default_device("cuda")
assert (x := torch.empty(1)).cuda() is x and torch.get_default_device().type == "cuda"
torch.set_default_device(None)
with torch.device("cuda"):
    assert torch.nn.Linear(2, 2).cuda()(torch.ones(2)).is_cuda

draws = [torch.rand(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in range(2)]
torch.testing.assert_close(*draws)
assert isinstance(torch.default_generator, torch.Generator)

with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.device(x.device):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record(), torch.cuda.synchronize(), end.record()
assert start.elapsed_time(end) > 0

@torch.library.custom_op("test::twice", mutates_args=(), device_types="cuda")
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2
assert twice(moved).sum() == 6

class Record(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        seen.append(op)
        return op(*args, **kwargs or {})
seen = []
with Record():
    torch.zeros(2, device="cuda")
assert seen == [torch.ops.aten.zeros.default]

for name, call in {
    "memory_allocated": torch.cuda.memory_allocated,
    "CUDAGraph": torch.cuda.CUDAGraph,
    "autocast": torch.autocast("cuda").__enter__,
}.items():
    with pytest.raises(Unsupported, match=name):
        call()
with pytest.raises(RuntimeError, match="one device"):
    torch.empty(1, device="cuda:1")

if (child := os.fork()) == 0:
    os._exit(int(torch.ones(7, device="cuda").sum()))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
"""


@pytest.mark.parametrize(("arch", "units"), [("gfx942", 304), ("gfx950", 256)])
def test_torch_behaves_as_on_rocm(python, arch, units):
    python(DRESSED, arch, units, arch=arch)


EXTENSION = """
#include <ATen/hip/HIPContext.h>
#include <ATen/hip/impl/HIPGuardImplMasqueradingAsCUDA.h>
#include <torch/extension.h>
void launch(float* values, int count, hipStream_t stream);
PYBIND11_MODULE(extension, module) {
  module.def("counted", [](torch::Tensor like) {
    TORCH_CHECK(like.is_cuda() && like.device().is_cuda() && like.device().type() == at::kCUDA);
    const at::hip::OptionalHIPGuardMasqueradingAsCUDA guard(device_of(like));
    torch::Tensor values = torch::empty(like.sizes(), torch::device(torch::kCUDA));
    launch(values.data_ptr<float>(), values.numel(), at::hip::getCurrentHIPStream());
    return values;
  });
}
"""
KERNEL = """
#include <hip/hip_runtime.h>
__global__ void count(float* values) { values[threadIdx.x] = threadIdx.x; }
void launch(float* values, int size, hipStream_t stream) { count<<<1, size, 0, stream>>>(values); }
"""
BUILD_AND_CALL = """
import subprocess, sysconfig, pybind11, torch
root = torch.__path__[0]
folders = [f"-I{pybind11.get_include()}", f"-isystem{root}/include", f"-isystem{sysconfig.get_path('include')}"]
libraries = [f"-L{root}/lib", "-lc10", "-lc10_hip", "-ltorch_cpu", "-ltorch_hip", "-ltorch_python"]
compiler = ["hipcc", "-std=c++20", "-fPIC", "-shared"]
subprocess.run([*compiler, *folders, "extension.hip", "kernel.hip", *libraries, "-o", "extension.so"], check=True)
import extension
print(extension.counted(torch.empty(3, device="cuda")).tolist())
"""


def test_a_torch_extension_builds_on_the_precompiled_header(python, hip_headers, cache, tmp_path):
    (tmp_path / "extension.hip").write_text(EXTENSION)
    (tmp_path / "kernel.hip").write_text(KERNEL)
    assert python(BUILD_AND_CALL, launches=True).stdout == "[0.0, 1.0, 2.0]\n"
    assert list(cache.glob("pch/*/torch.pch"))


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in [folder, *folder.rglob("*")] if ".git" not in path.parts}


TRITON_TESTS = [
    "triton_tests/attention/test_mha.py::test_mha[True-64-8-8-32-16-1]",
    "triton_tests/attention/test_pa_decode.py::test_paged_attn[dtype0-kv_cache_dtype0-compute_type0-output_type0-4-1-1-8-1-1]",
]
AITER_TESTS = {
    "gfx942": TRITON_TESTS,
    "gfx950": [*TRITON_TESTS, "test_mha.py::test_flash_attn_func_opus[b2_s100_h8_hkv2-True]"],
}


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_aiters_own_tests_pass_and_leave_its_checkout_alone(run, checkout, arch):
    before = listing(checkout)
    tests = [checkout / "op_tests" / test for test in AITER_TESTS[arch]]
    done = run(
        sys.executable, "-m", "pytest", "-q", *tests, arch=arch, launches=True, env={"PYTHONPATH": str(checkout)}
    )
    assert f"{len(tests)} passed" in done.stdout
    assert listing(checkout) == before


WHERE = """
import json, os, sys, pathlib
from attest.adapters.aiter_checkout import import_aiter
aiter = import_aiter(pathlib.Path(sys.argv[1]))
assert aiter.ops.mha.ENABLE_CK
print(json.dumps([os.environ["AITER_JIT_DIR"], os.environ["AITER_ASM_DIR"]]))
"""


def test_aiters_modules_are_kept_by_the_content_of_their_sources(python, checkout, tmp_path):
    def where(tree):
        return json.loads(python(WHERE, tree).stdout.splitlines()[-1])

    def append(path, text):
        with open(copy / path, "a") as file:
            file.write(text)

    copy = shutil.copytree(checkout, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    modules, _ = where(checkout)
    append("aiter/ops/mha.py", "# A comment.\n")
    assert where(copy) == [modules, f"{copy}/hsa/"]
    append("csrc/cpp_itfs/mha_fwd.cu", "// A comment.\n")
    assert where(copy)[0] != modules
