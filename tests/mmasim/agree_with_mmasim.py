"""The executor's exact MFMA against MMA-Sim. Usage: agree_with_mmasim.py RUN_MFMA ELEMENTS [PART-OF-A-NAME]"""

import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

if importlib.util.find_spec("mmasim") is None:
    print(f"SKIPPED: {sys.executable} has no mmasim; set ATTEST_PYTHON to an interpreter that has")
    sys.exit(77)

# On import, mmasim compiles a small library.
os.environ.setdefault("TORCH_EXTENSIONS_DIR", str(Path(sys.argv[1]).resolve().parent / "torch_extensions"))

import numpy as np
import torch
from mmasim.amd import MFMA

LANES = 64
BATCH = 1 << 16  # elements in one run
HARDWARE_NAN = 0xFFC00000


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    mantissa_bits: int
    dtype: torch.dtype
    is_fnuz: bool = False

    @property
    def word(self) -> np.dtype:
        return np.dtype(f"u{self.dtype.itemsize}")

    @property
    def top(self) -> int:
        """The largest exponent field of a number."""
        return (1 << self.exponent_bits) - (1 if self.is_fnuz else 2)

    def tensor(self, codes: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(codes.view(f"i{codes.itemsize}")).view(self.dtype)

    def codes(self, values: torch.Tensor) -> np.ndarray:
        return values.to(self.dtype).contiguous().view(torch.uint8).numpy().view(self.word)

    def values(self, codes: np.ndarray) -> torch.Tensor:
        return self.tensor(codes).double()


FORMATS = {
    "f64": Format(11, 52, torch.float64),
    "f32": Format(8, 23, torch.float32),
    "xf32": Format(8, 23, torch.float32),
    "f16": Format(5, 10, torch.float16),
    "bf16": Format(8, 7, torch.bfloat16),
    "fp8": Format(4, 3, torch.float8_e4m3fnuz, is_fnuz=True),
    "bf8": Format(5, 2, torch.float8_e5m2fnuz, is_fnuz=True),
}
DEPTHS = {"f32": 2, "xf32": 4, "f16": 8, "bf16": 8, "fp8_fp8": 16, "fp8_bf8": 16, "bf8_fp8": 16, "bf8_bf8": 16}
FORMS = ["f64_16x16x4_f64"] + [
    f"f32_{side}x{side}x{depth * 32 // side}_{inputs}" for inputs, depth in DEPTHS.items() for side in (32, 16)
]


def assemble(random: np.random.Generator, kind: Format, exponents: np.ndarray) -> np.ndarray:
    """Numbers with these exponent fields and any sign. Mantissas with few bits or all of them make ties and carries."""
    shape = exponents.shape
    full = np.uint64((1 << kind.mantissa_bits) - 1)
    mantissas = random.integers(0, full, shape, np.uint64, endpoint=True)
    shift = random.integers(0, kind.mantissa_bits, shape, np.uint64, endpoint=True)
    style = random.integers(0, 8, shape)
    mantissas = np.select(
        [style == 0, style == 1, style == 2], [mantissas >> shift << shift, mantissas >> shift, full], mantissas
    )
    magnitudes = exponents.clip(0, kind.top).astype(np.uint64) << np.uint64(kind.mantissa_bits) | mantissas
    signs = random.integers(0, 2, shape, np.uint64) * ((magnitudes != 0) | (not kind.is_fnuz))
    return (signs << np.uint64(kind.exponent_bits + kind.mantissa_bits) | magnitudes).astype(kind.word)


def sprinkle(random: np.random.Generator, kind: Format, codes: np.ndarray, share: float) -> np.ndarray:
    specials = kind.codes(torch.tensor([torch.nan] if kind.is_fnuz else [torch.nan, torch.inf, -torch.inf]))
    return np.where(random.random(codes.shape) < share, random.choice(specials, codes.shape), codes)


def draw_factor(random: np.random.Generator, kind: Format, shape: tuple[int, int, int]) -> np.ndarray:
    """Each row lies around one exponent, such that products are often ordinary, subnormal or nearly too large."""
    rows = (*shape[:2], 1)
    middle = kind.top // 2
    centres = random.choice([0, middle // 2 - 4, middle // 2, middle, middle, middle + middle // 2, kind.top], rows)
    centres = np.where(random.random(rows) < 0.2, random.integers(0, kind.top, rows), centres)
    spread = random.choice([0, 1, 2, 4, 8, 16], rows)
    codes = assemble(random, kind, centres + random.integers(-spread, spread, shape, endpoint=True))
    codes[random.random(shape) < random.choice([0, 0, 0.1, 0.5, 0.95], rows)] = 0
    return sprinkle(random, kind, codes, 0.01 / shape[2])


def draw_addend(random: np.random.Generator, kind: Format, products: torch.Tensor) -> np.ndarray:
    """Near the sum of products in size, or nearly cancelling it, or zero, or at an end of the range, or anything."""
    shape = tuple(products.shape)
    cancelling = kind.codes(-products.nan_to_num(0, 0, 0))
    near = (cancelling >> kind.mantissa_bits).astype(np.int64) % (1 << kind.exponent_bits)
    style = random.integers(0, 10, shape)
    exponents = np.select(
        [style == 0, style == 1, style == 2],
        [0, kind.top, random.integers(0, kind.top, shape)],
        near + random.integers(-36, 37, shape),
    )
    nudged = cancelling ^ random.integers(0, 8, shape).astype(kind.word)
    zeros = kind.codes(torch.from_numpy(random.choice([0.0, -0.0], shape)))
    codes = np.select([style == 3, style == 4], [nudged, zeros], assemble(random, kind, exponents))
    return sprinkle(random, kind, codes, 0.01)


def result_places(side: int, word: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The lane and the item of each element of C and D, as the manual gives them."""
    i, j = np.indices((side, side))
    height = 1 if word.itemsize == 8 else 4
    groups = LANES // side
    return j + side * (i // height % groups), i % height + height * (i // (height * groups))


def execute(form: str, mode: str, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Both factors are indexed by wave, row or column, and k."""
    waves, side, _ = a.shape
    registers = np.zeros((waves, LANES, 128), np.uint8)
    for first, factor in ((0, a), (32, b)):
        in_lanes = factor.reshape(waves, side, LANES // side, -1).transpose(0, 2, 1, 3).reshape(waves, LANES, -1)
        factor_bytes = in_lanes.shape[2] * factor.itemsize
        registers[:, :, first : first + factor_bytes] = np.ascontiguousarray(in_lanes).view(np.uint8)
    lanes, items = result_places(side, c.dtype)
    items = items + 64 // c.itemsize
    registers.view(c.dtype)[:, lanes, items] = c
    last = factor_bytes // 4 - 1
    d = f"a[16:{15 + side * side * c.itemsize // 4 // LANES}]"
    command = [sys.argv[1], f"v_mfma_{form} {d}, a[0:{last}], a[8:{8 + last}], {d}", mode]
    done = subprocess.run(command, input=registers.tobytes(), stdout=subprocess.PIPE, check=True)
    return np.frombuffer(done.stdout, c.dtype).reshape(waves, LANES, -1)[:, lanes, items]


def simulate(model: MFMA, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    shape = (*c.shape, model.k)
    rows, columns = a[:, :, None].expand(shape), b[:, None].expand(shape)
    if model.a_type != torch.float8_e5m2fnuz or model.b_type != model.a_type:
        return model.dpa(rows, columns, c)
    # Beside a product above 2^25, which only bf8 by bf8 reaches, mmasim drops even a C that is not finite.
    # An MI300X keeps it. Each block's result is the C of the next.
    for first in range(0, model.k, 16):
        d = model.dpa(rows[..., first : first + 16], columns[..., first : first + 16], c)
        c = torch.where(c.isfinite() | d.isnan(), d, c)
    return c


def check(form: str, elements: int) -> bool:
    model = MFMA("CDNA3", form)
    result, _, *inputs = form.split("_")
    of_a, of_b, of_d = FORMATS[inputs[0]], FORMATS[inputs[-1]], FORMATS[result]
    is_fused = inputs[0] not in ("f32", "f64")  # the others are chains of FMAs in both forms
    limits = torch.finfo(of_d.dtype)
    random = np.random.default_rng(FORMS.index(form))
    counts = dict.fromkeys(["elements", "wrong", "subnormal", "near overflow", "infinite", "NaN"], 0)
    fast_differs = False
    while counts["elements"] < elements:
        shape = (BATCH // model.m**2, model.m, model.k)
        a, b = draw_factor(random, of_a, shape), draw_factor(random, of_b, shape)
        c = draw_addend(random, of_d, of_a.values(a) @ of_b.values(b).transpose(1, 2))
        values = simulate(model, of_a.tensor(a), of_b.tensor(b), of_d.tensor(c))
        expected, is_nan = of_d.codes(values), values.isnan().numpy()
        actual = execute(form, "exact", a, b, c)
        # mmasim has one NaN for every vendor.
        is_right_nan = actual == HARDWARE_NAN if is_fused else of_d.tensor(actual).isnan().numpy()
        wrong = np.where(is_nan, ~is_right_nan, actual != expected)
        for wave, i, j in np.argwhere(wrong)[: 0 if counts["wrong"] else 3]:
            at = wave, i, j
            print(f"a {a[wave, i].tobytes().hex()} b {b[wave, j].tobytes().hex()} c {c[at]:#x}")
            print(f"  gives {actual[at]:#x}, and mmasim {expected[at]:#x}")
        if counts["elements"] == 0:
            fast_differs = bool((execute(form, "fast", a, b, c) != expected)[~is_nan].any())
        sizes = values.abs()
        subnormal = (sizes > 0) & (sizes < limits.smallest_normal)
        large = sizes.isfinite() & (sizes > limits.max / 4)
        found = [np.ones_like(wrong), wrong, subnormal, large, sizes.isinf(), is_nan]
        for name, flags in zip(counts, found, strict=True):
            counts[name] += int(flags.sum())
    print(f"v_mfma_{form}: " + ", ".join(f"{count} {name}" for name, count in counts.items()), flush=True)
    if fast_differs != is_fused:
        print("  the fast form should differ from mmasim for narrow inputs, and only for them")
    return counts.pop("wrong") == 0 and all(counts.values()) and fast_differs == is_fused


def main() -> int:
    torch.set_num_threads(1)
    part = sys.argv[3] if len(sys.argv) > 3 else ""
    results = [check(form, int(sys.argv[2])) for form in FORMS if part in form]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
