"""attest bundle on HDF5 files, which h5py reads and tampers with."""

import ctypes
import json
import shutil
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
GOLDEN = ROOT / "bundles" / "golden"
VALUES = "expected/o/values"


def write_recipes(path, *bundles):
    defaults = {"heads": [2, 1, 1], "head_sizes": [64, 64], "max_queries": 9, "max_keys": 21}
    path.write_text(json.dumps({"format": "attest-recipes", "version": 1, "defaults": defaults, "bundles": bundles}))
    return path


@pytest.fixture
def bundle(tmp_path):
    return Path(shutil.copy(ROOT / "tests" / "bundles" / "frozen" / "forward.h5", tmp_path))


def test_the_quick_tier_matches_its_lock_and_verifies(attest):
    attest("bundle", "generate", GOLDEN / "quick.json", "--out", "set")
    counts = attest.json("bundle", "verify", "set", "--lock", GOLDEN / "quick.lock")["counts"]
    assert counts["pass"] == len(json.loads((GOLDEN / "quick.json").read_text())["bundles"])
    assert attest.json("bundle", "generate", GOLDEN / "quick.json", "--out", "set")["counts"]["written"] == 0


@pytest.mark.parametrize(("jobs", "env"), [(1, {}), (2, {"ATTEST_SIMD": "off"})])
def test_hashes_depend_on_neither_threads_nor_simd(attest, tmp_path, jobs, env):
    attest("bundle", "generate", GOLDEN / "quick.json", "--out", "a", "--jobs", jobs, "--write-lock", "lock", env=env)
    assert (tmp_path / "lock").read_text() == (GOLDEN / "quick.lock").read_text()

    # A set is shared out by bundle; only a bundle on its own is split among the threads.
    locked = {
        entry["name"]: entry["content_hash"] for entry in json.loads((GOLDEN / "full.lock").read_text())["bundles"]
    }
    for name in ("fwd_window_empty_rows", "bwd_plain"):
        made = attest.json("bundle", "generate", f"{GOLDEN}/full.json#{name}", "--out", "b", "--jobs", jobs, env=env)
        assert made["bundles"][0]["content_hash"] == locked[name]


def test_a_lock_notices_changed_missing_and_extra_bundles(attest, tmp_path):
    write_recipes(tmp_path / "r.json", {"name": "a"}, {"name": "b"}, {"name": "c"})
    attest("bundle", "generate", "r.json", "--out", "old", "--write-lock", "lock")
    write_recipes(tmp_path / "r.json", {"name": "a"}, {"name": "b", "seed": 2}, {"name": "d"})
    attest("bundle", "generate", "r.json", "--out", "new")
    verified = attest.json("bundle", "verify", "new", "--lock", "lock", status=1)["bundles"]
    assert [entry["bundle"] for entry in verified if entry["status"] == "fail"] == ["new/b.h5", "new/d.h5", "c"]

    changes = attest.json("bundle", "diff", "old", "new", status=1)["bundles"]
    assert [entry["status"] for entry in changes] == ["same", "changed", "added", "removed"]
    assert changes[1]["messages"][0] == "seed: 0 -> 2"
    attest("bundle", "diff", "r.json", "new")


def test_generate_refuses_two_cases_of_one_name_and_ignores_its_own_output(attest, tmp_path):
    (tmp_path / "in").mkdir()
    recipes = write_recipes(tmp_path / "in" / "r.json", {"name": "a"})
    assert "would both be called a" in attest("bundle", "generate", recipes, recipes, "--out", "x", status=2).stderr
    for _ in range(2):
        attest("bundle", "generate", "in", "--out", "in/out")
    assert [path.relative_to(tmp_path) for path in tmp_path.rglob("*.h5")] == [Path("in/out/r/a.h5")]


def test_h5py_alone_reproduces_a_bundle(attest, tmp_path):
    write_recipes(tmp_path / "r.json", {"name": "a", "type": "half", "layouts": {"q": {"order": "BSHD"}}})
    attest("bundle", "generate", "r.json", "--out", ".")
    with h5py.File(tmp_path / "a.h5") as file:
        tensors = {tensor["uid"]: tensor for tensor in json.loads(file.attrs["graph"])["tensors"]}

        def logical(name):
            image = file["inputs"][name]
            tensor = tensors[image.attrs["uid"]]
            strides = [stride * image.dtype.itemsize for stride in tensor["strides"]]
            return np.lib.stride_tricks.as_strided(image[...], tensor["dims"], strides).astype(np.float64)

        weights = np.exp(logical("q") @ logical("k").swapaxes(2, 3))
        np.testing.assert_allclose(file[VALUES], weights @ logical("v") / weights.sum(3, keepdims=True), atol=1e-13)
        assert file["expected/o/must_write"][...].all()
        assert file[VALUES].fletcher32
        assert file[VALUES].compression == "gzip"
    subprocess.run(["h5dump", tmp_path / "a.h5"], check=True, capture_output=True)


def xxh3(data):
    class Hash(ctypes.Structure):
        _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))

    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype = Hash
    result = function(data, ctypes.c_size_t(len(data)))
    return f"{result.high:016x}{result.low:016x}"


def test_the_content_hash_is_as_documented(bundle):
    with h5py.File(bundle) as file:
        parts = {"graph": xxh3(bytes(file.attrs["graph"]))}
        for dataset in (*file["inputs"].values(), file[VALUES]):
            data, fill = dataset[...].tobytes(), dataset.fillvalue.tobytes()[:1]
            text = f"{dataset.dtype.str[1:]}[{','.join(map(str, dataset.shape))}]".encode()
            pages = enumerate(data[start : start + 4096] for start in range(0, len(data), 4096))
            parts[dataset.name] = xxh3(text + b"".join(n.to_bytes(8, "little") + p for n, p in pages if p.strip(fill)))
        listing = "".join(f"{name} {parts[name]}\n" for name in sorted(parts))
        assert xxh3(listing.encode()) == file.attrs["content_hash"].decode()


def test_show_summarises(attest, bundle):
    assert "bottom-right, left bound 3, right bound 0" in attest("bundle", "show", bundle).stdout


def test_check_judges_an_engine_on_the_stored_data(attest, tmp_path):
    write_recipes(tmp_path / "r.json", {"name": "a"})
    attest("bundle", "generate", "r.json", "--out", ".")
    assert attest.json("check", "a.h5", "--engine", "builtin")["counts"]["pass"] == 1
    attest("check", "a.h5", "--engine", "builtin:fault=one-percent-gain", status=1)
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file[VALUES][0, 0, 0, 0] = 1
    assert "corrupt" in attest("check", "a.h5", "--engine", "builtin", status=2).stdout


@pytest.mark.parametrize(
    ("name", "index", "element"), [(VALUES, (1, 0, 1, 6), "o[1,0,1,6]"), ("inputs/q", 9, "q[0,1,0,1]")]
)
def test_verify_names_a_rewritten_element(attest, bundle, name, index, element):
    with h5py.File(bundle, "r+") as file:
        file[name][index] += 1
    (result,) = attest.json("bundle", "verify", bundle, status=1)["bundles"]
    assert result["status"] == "corrupt"
    assert result["messages"][1].startswith(element)


def test_verify_names_a_chunk_that_fails_its_checksum(attest, bundle):
    with h5py.File(bundle) as file:
        offset = file[VALUES].id.get_chunk_info(0).byte_offset
    data = bytearray(bundle.read_bytes())
    data[offset + 20] ^= 1
    bundle.write_bytes(data)
    output = attest("bundle", "verify", bundle, status=1).stdout
    assert "/expected/o/values: the 160 elements from [0,0,0,0] fail their checksum" in output


def replace(file, name, **options):
    attributes, old = dict(file[name].attrs), file[name][...]
    del file[name]
    defaults = {} if "shape" in options else {"data": old}
    file.create_dataset(name, **defaults, **options).attrs.update(attributes)


def make_virtual(file):
    layout = h5py.VirtualLayout(file[VALUES].shape, "f8")
    layout[...] = h5py.VirtualSource("other.h5", "values", file[VALUES].shape)
    del file[VALUES]
    file.create_virtual_dataset(VALUES, layout)


def make_external_link(file):
    del file[VALUES]
    file[VALUES] = h5py.ExternalLink("other.h5", "values")


def declare_huge_graph(file):
    graph = json.loads(file.attrs["graph"])
    for tensor in graph["tensors"]:
        if tensor["name"] in ("q", "o"):
            tensor["dims"][1], tensor["strides"][1] = 65536, 0
        if tensor["name"] in ("v", "o"):
            tensor["dims"][3], tensor["strides"][3] = 16384, 0
    file.attrs["graph"] = json.dumps(graph)
    file.attrs["graph_hash"] = xxh3(json.dumps(graph).encode())


SPOILERS = {
    "/inputs/k is missing": lambda file: file.pop("inputs/k"),
    "an error term is missing": lambda file: file.pop("expected/o/terms/magnitude"),
    "/extra is no part": lambda file: file.create_dataset("extra", data=[1]),
    "version 2 needs a newer attest": lambda file: file.attrs.modify("version", 2),
    "contract version 9 needs a newer attest": lambda file: file.attrs.modify("contract_version", 9),
    "no bundle of attest's": lambda file: file.attrs.pop("format"),
    "graph does not match its hash": lambda file: file.attrs.create("graph", "{}"),
    "is an external link": make_external_link,
    "is a virtual dataset": make_virtual,
    "uses external storage": lambda file: replace(file, VALUES, shape=(2, 2, 5, 8), dtype="f8", external="other.bin"),
    "uses filter 32000": lambda file: replace(file, VALUES, compression="lzf"),
    "but the graph calls for": lambda file: replace(file, VALUES, shape=(2**15,) * 4, dtype="f8", chunks=(1, 1, 1, 8)),
    "than a file of this size can hold": declare_huge_graph,
}


@pytest.mark.parametrize("message", SPOILERS)
def test_a_spoilt_bundle_is_refused_by_name(attest, bundle, message):
    with h5py.File(bundle, "r+") as file:
        SPOILERS[message](file)
    done = attest("bundle", "verify", bundle, status=None)
    assert done.returncode in (1, 2)
    assert message in done.stdout


def test_repacking_touches_no_content(attest, bundle):
    with h5py.File(bundle, "r+") as file:
        replace(file, VALUES)
        replace(file, "inputs/q", chunks=(7,), compression="gzip")
    attest("bundle", "verify", bundle)


def test_a_crash_inside_hdf5_is_an_error(attest, tmp_path, bundle):
    attest.path = Path(shutil.copy(attest.path, tmp_path))
    worker = tmp_path / "attest-hdf5"
    worker.write_text("#!/bin/sh\nulimit -c 0\nkill -SEGV $$\n")
    worker.chmod(0o755)
    assert "the HDF5 worker was killed by signal 11" in attest("bundle", "verify", bundle, status=2).stdout


def test_a_kill_during_generate_leaves_the_earlier_file_whole(attest, tmp_path, bundle):
    earlier = bundle.read_bytes()
    write_recipes(tmp_path / "r.json", {"name": bundle.stem, "max_queries": 30_000})
    with subprocess.Popen(attest.command("bundle", "generate", "r.json", "--out", "."), cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.glob(".*.tmp")):
            time.sleep(0.001)
        process.kill()
    if any(tmp_path.glob(".*.tmp")):
        assert bundle.read_bytes() == earlier
    assert attest.json("bundle", "verify", ".")["counts"]["pass"] == 1
