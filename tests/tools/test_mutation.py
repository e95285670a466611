"""The library with which the benchmarks edit code objects. LLVM's disassembler reads back what it writes."""

import re
import subprocess
from random import Random

import pytest
from benchmarks import edits
from benchmarks.aiter_tree import arch_of, overlay
from benchmarks.code_object import CodeObject, EncodingError, assemble
from benchmarks.mutation import OPERATORS, mutate, sites

KERNELS = ["gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_causal_rtna.co", "gfx950/fmha_v3_fwd/fwd_hd192_hd128_bf16_group.co"]


@pytest.fixture(scope="module", params=KERNELS, ids=arch_of)
def code(wheel_kernels, request):
    return CodeObject(wheel_kernels / request.param, arch_of(request.param))


@pytest.fixture
def read_back(code, tmp_path):
    def read(image):
        (tmp_path / "edited.co").write_bytes(image)
        return CodeObject(tmp_path / "edited.co", code.arch)

    return read


def changes(before, after):
    """Pairs of instructions that start at one address and differ."""
    old = {each.address: each for each in before.instructions}
    return [(old[new.address], new) for new in after.instructions if old.get(new.address, new) != new]


def test_every_instruction_assembles_to_its_own_bytes(code):
    assert len(code.instructions) > 1000
    assert code.replaced({each: each.text for each in code.instructions}) == code.image


def test_a_replacement_must_assemble_and_fit(code):
    short = next(each for each in code.instructions if len(each.encoding) == 4)
    with pytest.raises(EncodingError, match="is longer than"):
        code.replaced({short: "s_mov_b32 s0, 0x12345"})
    with pytest.raises(EncodingError, match="invalid instruction"):
        code.replaced({short: "s_nonsense"})


def test_a_shorter_replacement_is_filled_with_a_nop(code, read_back):
    index, long = next((i, each) for i, each in enumerate(code.instructions) if len(each.encoding) == 8)
    edited = read_back(code.replaced({long: "s_barrier"})).instructions
    assert [each.text for each in edited[index : index + 2]] == ["s_barrier", "s_nop 0"]
    assert edited[index + 2 :] == code.instructions[index + 1 :]


@pytest.mark.parametrize("sort", OPERATORS)
def test_a_mutant_differs_in_the_one_instruction_that_it_names(code, read_back, sort):
    for seed in range(4):
        mutation, image = mutate(code, sort, Random(seed))
        if not mutation.text:
            assert image == code.without(mutation.instruction)
            continue
        [(old, new)] = changes(code, read_back(image))
        assert (old, [new.encoding]) == (mutation.instruction, assemble([mutation.text], code.arch))
    assert mutate(code, sort, Random(seed)) == (mutation, image)


def test_every_operator_applies(code):
    idle = {each.name for operators in OPERATORS.values() for each in operators if not sites(code, each)}
    assert idle <= {"vector carry"}  # only the paged kernels have 64-bit addresses in vector registers


def test_no_exponential_is_left(code, read_back):
    edited = read_back(edits.without_exponentials(code))
    assert {(old.opcode, new.opcode) for old, new in changes(code, edited)} == {("v_exp_f32_e32", "v_mov_b32_e32")}
    assert not any("v_exp" in each.opcode for each in edited.instructions)


def flow(instructions):
    """The program without its addresses: a branch names the number of the instruction that it goes to."""
    number = {each.address: index for index, each in enumerate(instructions)}
    return [each.text if each.target is None else (each.opcode, number[each.target]) for each in instructions]


@pytest.mark.parametrize("fraction", [0, 0.3, 0.7])
def test_branches_and_labels_follow_the_code_past_an_added_nop(code, read_back, tmp_path, fraction):
    index = int(fraction * len(code.instructions))
    edited = read_back(code.with_nop_after(code.instructions[index])).instructions
    assert edited.pop(index + 1).text == "s_nop 0"
    assert flow(edited) == flow(code.instructions)
    elf = subprocess.run(["llvm-readelf-22", "-a", tmp_path / "edited.co"], capture_output=True, text=True, check=True)
    assert not elf.stderr
    labels = {int(address, 16) for address in re.findall(r": (\w{16}) .* label_", elf.stdout)}
    assert labels >= {each.target for each in edited if each.target}


@pytest.mark.parametrize("fraction", [0, 0.3, 0.7])
def test_branches_follow_the_code_past_a_removed_instruction(code, read_back, fraction):
    targets = {each.target for each in code.instructions}
    plain = [each for each in code.instructions if each.target is None and each.address not in targets]
    gone = plain[int(fraction * len(plain))]
    rest = [each for each in code.instructions if each != gone]
    assert flow(read_back(code.without(gone)).instructions[: len(rest)]) == flow(rest)


def test_a_stronger_wait_waits_for_everything(code, read_back):
    [(old, new)] = changes(code, read_back(edits.with_stronger_wait(code, Random(0))))
    assert (old.opcode, new.text) == ("s_waitcnt", edits.FULL_WAIT)


def registers(text):
    """In order, with the members of a range."""
    found = re.findall(r"\b([vs])(?:(\d+)\b|\[(\d+):(\d+)\])", text)
    return [f"{bank}{n}" for bank, one, first, last in found for n in range(int(one or first), int(one or last) + 1)]


def test_renaming_is_one_to_one_and_spares_what_the_launch_fills(code, read_back):
    edited = read_back(edits.with_renamed_registers(code, Random(0)))
    pairs = set()
    for old, new in zip(code.instructions, edited.instructions, strict=True):
        assert old.opcode == new.opcode
        pairs.update(zip(registers(old.text), registers(new.text), strict=True))
    assert len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})
    assert sum(old != new for old, new in pairs) > 10
    assert pairs >= {(name, name) for name in ("v0", "s0", "s1", "s2", "s3", "s4")}


def test_an_overlay_leaves_its_source_alone(tmp_path):
    source = tmp_path / "source/gfx942/pa"
    source.mkdir(parents=True)
    for name in ("a.co", "b.co"):
        (source / name).write_text(name)
    assert overlay(tmp_path / "source", tmp_path, {"gfx942/pa/a.co": b"new"}) == f"aiter:{tmp_path}/hsa"
    assert [(tmp_path / "hsa/gfx942/pa" / name).read_text() for name in ("a.co", "b.co")] == ["new", "b.co"]
    assert (source / "a.co").read_text() == "a.co"
