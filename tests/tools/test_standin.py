"""The stand-in for libamdhip64, called as a launcher would call it."""

import ctypes
import mmap
import struct
import subprocess
from ctypes import byref, c_size_t, c_uint64, c_void_p

import pytest

SOURCE = """
extern "C" __attribute__((global)) void put(int* out) {
#ifdef __gfx950__
  *out = 950;
#else
  *out = 942;
#endif
}
"""
OUT_OF_MEMORY, INVALID_IMAGE = 2, 200


@pytest.fixture
def hip(attest):
    path = attest.path.parent / "standin" / "libamdhip64.so"
    if not path.exists():
        pytest.skip("this build has no stand-in")
    return ctypes.CDLL(str(path))


def bundle(*flags):
    command = ["clang++-22", "-x", "hip", "-O1", "-c", "--cuda-device-only", "-nogpulib", "-nogpuinc", *flags]
    return subprocess.run([*command, "-", "-o", "-"], input=SOURCE.encode(), capture_output=True, check=True).stdout


def allocate(hip, size):
    pointer = c_void_p()
    assert hip.hipMalloc(byref(pointer), c_size_t(size)) == 0
    return pointer.value


def read_int(hip, address):
    value = ctypes.c_int()
    assert hip.hipMemcpy(byref(value), c_void_p(address), c_size_t(4), 2) == 0
    return value.value


def put(hip, module, address):
    function, argument, size = c_void_p(), c_uint64(address), c_size_t(8)
    assert hip.hipModuleGetFunction(byref(function), module, b"put") == 0
    extra = (c_void_p * 5)(1, ctypes.addressof(argument), 2, ctypes.addressof(size), 3)
    assert hip.hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, extra) == 0
    return read_int(hip, address)


@pytest.mark.parametrize("form", ["--no-offload-compress", "--offload-compress"])
def test_every_way_of_loading_takes_a_bundle(hip, tmp_path, form):
    image = bundle("--offload-arch=gfx950,gfx942:xnack-", form)
    (tmp_path / "put.hipfb").write_bytes(image)
    modules = [c_void_p(), c_void_p()]
    assert hip.hipModuleLoadData(byref(modules[0]), image) == 0
    assert hip.hipModuleLoad(byref(modules[1]), bytes(tmp_path / "put.hipfb")) == 0
    register = hip["__hipRegisterFatBinary"]
    register.restype = c_void_p
    modules.append(c_void_p(register(struct.pack("IIP", 0x48495046, 1, ctypes.cast(image, c_void_p).value))))
    for module in modules:
        address = allocate(hip, 4)
        assert put(hip, module, address) == 942
        assert hip.hipFree(c_void_p(address)) == 0


def test_a_bundle_for_other_chips_is_refused_by_name(hip, capfd):
    assert hip.hipModuleLoadData(byref(c_void_p()), bundle("--offload-arch=gfx90a,gfx950")) == INVALID_IMAGE
    assert "it holds gfx90a, gfx950" in capfd.readouterr().err


@pytest.mark.parametrize("form", ["--no-offload-compress", "--offload-compress"])
def test_a_bundle_cut_short_is_not_read_past_its_mapping(hip, capfd, form):
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    assert ctypes.CDLL(None).mprotect(c_void_p(end), c_size_t(mmap.PAGESIZE), 0) == 0
    image = bundle("--offload-arch=gfx942", form)
    for kept in (30, 60, 400):
        ctypes.memmove(end - kept, image, kept)
        assert hip.hipModuleLoadData(byref(c_void_p()), c_void_p(end - kept)) == INVALID_IMAGE
        assert "the offload bundle is damaged" in capfd.readouterr().err


def test_65536_allocations_stay_in_place_while_others_come_and_go(hip):
    module = c_void_p()
    assert hip.hipModuleLoadData(byref(module), bundle("--offload-arch=gfx942")) == 0
    sizes = [3 << 30 if index % 1000 == 99 else 4 + index for index in range(1 << 16)]
    blocks = [allocate(hip, size) for size in sizes]
    assert hip.hipMalloc(byref(c_void_p()), c_size_t(4)) == OUT_OF_MEMORY
    for index in (3, 99, 100, 40_000):
        assert hip.hipFree(c_void_p(blocks[index])) == 0
        assert hip.hipFree(c_void_p(blocks[index])) != 0
    for index in (0, 55, 56, 101, 1099, 65_535):
        assert read_int(hip, blocks[index] + sizes[index] - 4) == -1
        assert put(hip, module, blocks[index] + sizes[index] - 4) == 942
    again = [allocate(hip, size) for size in (1 << 38, 8, 2 << 30, 8)]
    assert len(set(again) | set(blocks[:3] + blocks[4:99])) == 4 + 98
    assert put(hip, module, again[2] + (2 << 30) - 4) == 942
    live = [block for index, block in enumerate(blocks) if index not in (3, 99, 100, 40_000)] + again
    assert {hip.hipFree(c_void_p(block)) for block in live} == {0}


@pytest.mark.parametrize("variable", ["ROCM_PATH", "LD_LIBRARY_PATH"])
def test_the_runtime_that_the_user_names_comes_before_the_installed_one(attest, hip, tmp_path, variable):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").symlink_to(hip._name)
    chosen = {variable: str(tmp_path if variable == "ROCM_PATH" else tmp_path / "lib")}
    flags = "--engine", "reference", "--device", "hip", "--cases", 1, "--jobs", 1, "--out", "run"
    report = attest.json("fuzz", *flags, env=chosen)
    assert (report["device"], report["counts"]["pass"]) == ("hip", 1)
