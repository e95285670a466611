"""The hashes by which the gate tells that source code which it cannot run has changed."""

import re
import sys

import pytest
from conftest import ROOT

sys.path.insert(0, str(ROOT / "tools/python"))
from attest.host import fingerprints

CPP = """
#include "a.h"
#if ASSEMBLY
int fast() { return 1; }
#endif
namespace n {
int helper(const Args& a) { return a.stride_q * outside; }
int entry(const Args& a, int rows) {
  const int tiles = (rows + 63) / 64;  // rounded up
  int left = tiles - 1;
  return launch("a // b", tiles, left, helper(a), f(one * two));
}
int unused() { return 2; }
}
"""
PYTHON = '''
def helper(a):
    """Words."""
    return a.stride(0)

def entry(a, rows=1):
    tiles = (rows + 63) // 64  # rounded up
    left = tiles - 1
    return launch(tiles, left, helper(a))

def unused():
    return 2
'''


def changes(tmp_path, name, text, old, new):
    hashes = set()
    for version in (text, re.sub(old, new, text)):
        (tmp_path / name).write_text(version)
        hashes.add(fingerprints.fingerprint(tmp_path / name, ["ASSEMBLY"]))
    assert re.search(old, text)
    return len(hashes) == 2


@pytest.mark.parametrize(("name", "text"), [("a.cu", CPP), ("a.py", PYTHON)])
def test_only_a_change_of_meaning_counts(tmp_path, name, text):
    for old, new in (("rounded up", "other words"), ("tiles", "count"), (r" \+ ", "+")):
        assert not changes(tmp_path, name, text, old, new), old
    for old, new in (
        ("63", "0"),
        ("tiles, left", "left, tiles"),
        ("stride", "size"),
        ("launch", "start"),
        (" - ", " + "),
    ):
        assert changes(tmp_path, name, text, old, new), old
    parts = fingerprints.parts_of(tmp_path / name, ["ASSEMBLY"])
    assert [part.name for part in fingerprints.unreached(parts, ["entry"])] == ["unused"]


def test_names_from_elsewhere_and_text_in_strings_count(tmp_path):
    for old, new in (("outside", "other"), ("two", "three"), ("// b", "// c"), ("a.h", "b.h")):
        assert changes(tmp_path, "a.cu", CPP, old, new), old
    assert not changes(tmp_path, "a.cu", CPP, "return 1", "return 3")
    assert changes(tmp_path, "a.py", PYTHON, "rows", "length"), "callers may name a parameter"
