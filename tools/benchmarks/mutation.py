"""Slips of one instruction, of the sorts that a person makes in assembly.

A draw picks one of the sort's operators that apply to the kernel, then one of that operator's instructions. So the few
carries of a prologue are tried as often as the many offsets of a main loop.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from benchmarks.code_object import CodeObject, EncodingError, Instruction

ATTEMPTS = 100
INTEGER = r"(?<= )(?:0x[0-9a-f]+|\d+)(?=,|$)"
FLOAT_BITS = r"(?<= )0x[3-9a-f][0-9a-f]{7}\b"
FLOAT_OPCODE = r"v_(?!cmp)\w*_f32\w* "


@dataclass(frozen=True)
class Operator:
    """Replaces one match of `part`, in an instruction that starts with `start`."""

    name: str
    start: str
    part: str
    replacement: Callable[[re.Match[str], Random], str]


@dataclass(frozen=True)
class Mutation:
    operator: str
    instruction: Instruction
    text: str

    def __str__(self) -> str:
        change = f" to `{self.text}`" if self.text else ""
        return f"{self.instruction.address:#x}, {self.operator}: `{self.instruction.text}`{change}"


def swap(name: str, start: str, table: dict[str, str]) -> Operator:
    return Operator(name, start, "|".join(map(re.escape, table)), lambda found, _: table[found[0]])


def rewrite(name: str, pattern: str, template: str) -> Operator:
    return Operator(name, pattern, f"^{pattern}", lambda found, _: found.expand(template))


def both_ways(table: dict[str, str]) -> dict[str, str]:
    return table | {value: key for key, value in table.items()}


def off_by_one(found: re.Match[str], random: Random) -> str:
    return str(abs(int(found[0], 0) + random.choice((-1, 1))))


def bit_flipped(lowest: int, highest: int) -> Callable[[re.Match[str], Random], str]:
    return lambda found, random: hex(int(found[0], 0) ^ (1 << random.randint(lowest, highest)))


def neighbour(found: re.Match[str], _: Random) -> str:
    """The next register or range of the same width. It lies below, where the kernel is sure to own it."""
    first = int(found["first"] or found["only"])
    width = int(found["last"] or first) - first + 1
    first += width if first < width else -width
    return f"{found[0][0]}[{first}:{first + width - 1}]" if width > 1 else f"{found[0][0]}{first}"


FLOAT_OPCODES = {
    "v_add_f32": "v_sub_f32",
    "v_sub_f32": "v_add_f32",
    "v_subrev_f32": "v_sub_f32",
    "v_mul_f32": "v_add_f32",
    "v_pk_mul_f32": "v_pk_add_f32",
    "v_max_f32": "v_min_f32",
    "v_max3_f32": "v_min3_f32",
    "v_exp_f32": "v_mov_b32",
    "v_log_f32": "v_mov_b32",
    "v_rcp_f32": "v_rsq_f32",
}
SOURCE_REGISTER = r"(?:(?<=, )|(?<=, -))[vsa](?:(?P<only>\d+)|\[(?P<first>\d+):(?P<last>\d+)\])"
MEMORY = r"(buffer|global|ds)_"
COMPARISON = r"[sv]_cmp[kx]?_"

OPERATORS = {
    "arithmetic": [
        swap("opcode", FLOAT_OPCODE, FLOAT_OPCODES),
        Operator("operand", FLOAT_OPCODE, SOURCE_REGISTER, neighbour),
        Operator("constant", rf"{FLOAT_OPCODE}|[sv]_mov_b32", FLOAT_BITS, bit_flipped(16, 24)),
        rewrite("initial value", r"((?:v_mov_b32_e32|v_accvgpr_write_b32) \w+), 0$", r"\1, 1.0"),
    ],
    "address": [
        Operator("offset", MEMORY, r"(?<= offset:)\d+", bit_flipped(4, 9)),
        Operator("step", r"[sv]_(addk?|sub|mul)_[iu]32", INTEGER, bit_flipped(0, 5)),
        Operator("shift", r"[sv]_(lshl|lshr|ashr)", INTEGER, off_by_one),
        swap("carry", "s_", {"s_addc_u32": "s_add_u32", "s_subb_u32": "s_sub_u32"}),
        rewrite("vector carry", r"v_addc_co_u32(.*), \S+$", r"v_add_co_u32\1"),
        rewrite("high half", r"([sv])_mul_hi_[iu]32 (\w+),.*", r"\1_mov_b32 \2, 0"),
        swap("narrow product", "v_", {"v_mul_lo_u32": "v_mul_u32_u24"}),
    ],
    "comparison": [
        swap("boundary", COMPARISON, both_ways({"_lt_": "_le_", "_gt_": "_ge_"})),
        swap("condition", "s_cmp", both_ways({"_lt_": "_ge_", "_gt_": "_le_", "_eq_": "_lg_"})),
        swap("lane condition", "v_cmp", both_ways({"_lt_": "_ge_", "_gt_": "_le_", "_eq_u": "_ne_u", "_u_": "_o_"})),
        swap("sign", rf"{COMPARISON}[lg][te]_", both_ways({"_i32": "_u32"})),
        swap("branch sense", "s_cbranch", both_ways({"scc0": "scc1", "vccz": "vccnz", "execz": "execnz"})),
    ],
    "wait": [
        Operator("weaker wait", "s_waitcnt ", r"(?:(?<=vmcnt\()|(?<=lgkmcnt\())\d+", lambda m, _: str(int(m[0]) + 1)),
        rewrite("no wait", "s_waitcnt .*", "s_nop 0"),
        rewrite("no barrier", "s_barrier", "s_nop 0"),
        Operator("shorter s_nop", "s_nop [1-9]", INTEGER, lambda found, _: str(int(found[0], 0) // 2)),
        rewrite("no s_nop", "s_nop .*", ""),
    ],
}


def sites(code: CodeObject, operator: Operator) -> list[tuple[Instruction, re.Match[str]]]:
    start, part = re.compile(operator.start), re.compile(operator.part)
    return [(each, found) for each in code.reachable() if start.match(each.text) for found in part.finditer(each.text)]


def mutate(code: CodeObject, sort: str, random: Random) -> tuple[Mutation, bytes] | None:
    """A mutation and the file that holds it, unless the kernel has no instruction of that sort."""
    choices = [(operator, found) for operator in OPERATORS[sort] if (found := sites(code, operator))]
    for _ in range(ATTEMPTS if choices else 0):
        operator, candidates = random.choice(choices)
        instruction, part = random.choice(candidates)
        text = instruction.text[: part.start()] + operator.replacement(part, random) + instruction.text[part.end() :]
        try:
            image = code.replaced({instruction: text}) if text else code.without(instruction)
        except EncodingError:  # such as a constant that no longer fits in the instruction
            continue
        if image != code.image:
            return Mutation(operator.name, instruction, text), image
    return None
