"""Edits whose effect is known beforehand: those that destroy a kernel, and those that leave its results alone."""

import re
from collections.abc import Callable
from random import Random

from benchmarks.code_object import CodeObject

CUT_BYTES = 3000
FULL_WAIT = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"
# The launch fills v0 and up to this many scalar registers, so their numbers have a meaning.
PRESET_REGISTERS = {"v": 1, "s": 21}


def cut_short(code: CodeObject) -> bytes:
    return code.image[:CUT_BYTES]


def without_exponentials(code: CodeObject) -> bytes:
    """The same bytes if the kernel has none. A move takes no modifiers, so they go too."""
    found = {each: re.findall(r"\bv\d+\b", each.text) for each in code.instructions if each.opcode.startswith("v_exp_")}
    return code.replaced({each: f"v_mov_b32 {registers[0]}, {registers[-1]}" for each, registers in found.items()})


def padded(code: CodeObject, random: Random) -> bytes:
    return code.image + bytes(4 * random.randint(1, 1024))


def with_added_nop(code: CodeObject, random: Random) -> bytes:
    return code.with_nop_after(random.choice(code.instructions[:-1]))


def with_stronger_wait(code: CodeObject, random: Random) -> bytes:
    waits = [each for each in code.instructions if each.opcode == "s_waitcnt" and each.text != FULL_WAIT]
    return code.replaced({random.choice(waits): FULL_WAIT})


def with_renamed_registers(code: CodeObject, random: Random) -> bytes:
    """Permutes the registers that are never part of a range, and so are named wherever they are used."""
    listing = "\n".join(each.text for each in code.instructions)
    names: dict[str, str] = {}
    for bank, preset in PRESET_REGISTERS.items():
        lone = {int(number) for number in re.findall(rf"\b{bank}(\d+)\b", listing)} - set(range(preset))
        for first, last in set(re.findall(rf"\b{bank}\[(\d+):(\d+)\]", listing)):
            lone -= set(range(int(first), int(last) + 1))
        cycle = [f"{bank}{number}" for number in random.sample(sorted(lone), len(lone))]
        names.update(zip(cycle, cycle[1:] + cycle[:1], strict=True))
    texts = {each: re.sub(r"\b[sv]\d+\b", lambda m: names.get(m[0], m[0]), each.text) for each in code.instructions}
    return code.replaced({each: text for each, text in texts.items() if text != each.text})


BREAKING: dict[str, Callable[[CodeObject], bytes]] = {
    f"cut to {CUT_BYTES:,} bytes": cut_short,
    "with its exponentials made moves": without_exponentials,
}
HARMLESS: dict[str, Callable[[CodeObject, Random], bytes]] = {
    "padding": padded,
    "an added s_nop": with_added_nop,
    "a stronger wait": with_stronger_wait,
    "renamed registers": with_renamed_registers,
}
