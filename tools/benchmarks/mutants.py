"""One-instruction mutants of AITER's kernels, against the gate at its defaults and a ten-second campaign.

Neither is taken at its word. A mutant is wrong if `check` shows a finding on it that the shipped file lacks on the same
case, and the cases tried are the gate's witnesses, the short campaign's findings and then a long campaign's.
"""

import functools
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from benchmarks.aiter_tree import ARCHS, FAMILIES, Kernel, kernels, overlay
from benchmarks.harness import Bench, Row
from benchmarks.mutation import OPERATORS, Mutation, mutate
from benchmarks.verdicts import Answer, AttestError, Json, ask, gate

SHORT_SECONDS = 10
SORTS = list(OPERATORS)
CELLS = len(SORTS) * len(FAMILIES) * len(ARCHS)
SPARE_CASES = 40
# What it means that the executor ran the mutant's place and had nothing new to say.
WHY_SPARE = {
    "s_waitcnt": "another wait or a full counter covers each operation before its register or LDS is used",
    "s_barrier": "another barrier, or a known race, lies between all accesses of two waves that conflict",
}


@dataclass(frozen=True)
class Mutant:
    number: int
    sort: str
    kernel: Kernel
    mutation: Mutation
    image: bytes

    def moved(self, finding: Json) -> tuple[str, str]:
        """The kernel and the site that a finding of the shipped file has in the mutant."""
        kernel, site, gone = finding["kernel"], finding["site"], self.mutation.instruction
        if (
            kernel == self.kernel.name
            and not self.mutation.text
            and site.startswith("0x")
            and int(site, 16) > gone.address
        ):
            site = hex(int(site, 16) - len(gone.encoding))
        return kernel, site

    def __str__(self) -> str:
        return f"mutant {self.number}, {self.kernel.name} at {self.mutation}"


@functools.cache
def draw(hsa: Path, seed: int, number: int) -> Mutant:
    """Numbers take turns over sorts, families and architectures, and the mutant does not depend on the count."""
    turn, sort = divmod(number % CELLS, len(SORTS))
    family, arch = FAMILIES[(turn + sort) % len(FAMILIES)], ARCHS[(turn + turn // len(FAMILIES)) % len(ARCHS)]
    pool = [kernel for kernel in kernels(hsa) if (kernel.family, kernel.arch) == (family, arch)]
    earlier = [draw(hsa, seed, other).image for other in range(number % CELLS, number, CELLS)]
    random = Random(f"{seed} {number}")
    while True:
        kernel = random.choice(pool)
        drawn = mutate(kernel.code(hsa), SORTS[sort], random)
        if drawn and drawn[1] not in earlier:
            return Mutant(number, SORTS[sort], kernel, *drawn)


@dataclass(frozen=True)
class Claim:
    """What one tool said of a mutant."""

    alarm: str
    """Empty if it claimed no fault."""
    shown: str
    """The finding, in one of its cases, that only the mutant has; or empty."""
    cases: int


@dataclass(frozen=True)
class Result:
    mutant: Mutant
    answer: Answer
    gate: Claim
    short: Claim
    long: Claim | None
    keeps_wait_states: bool

    @property
    def claims(self) -> dict[str, Claim]:
        long = {"the long campaign": self.long} if self.long else {}
        return {"the gate": self.gate, "the short campaign": self.short} | long

    @property
    def wrong(self) -> bool:
        return any(claim.shown for claim in self.claims.values())

    @property
    def blocked(self) -> bool:
        return self.answer.blocks(self.mutant.kernel.name)

    @property
    def verdict(self) -> str:
        return self.answer.verdict(self.mutant.kernel.name)

    @property
    def false_alarms(self) -> dict[str, str]:
        return {tool: claim.alarm for tool, claim in self.claims.items() if claim.alarm and not claim.shown}

    @property
    def killed(self) -> bool:
        return self.blocked and bool(self.short.shown)


def is_worse(finding: Json, old: Json) -> bool:
    """Of two findings of one kind at one site."""
    if finding["verdict"] != old["verdict"]:
        return bool(finding["verdict"] == "fail")
    return finding["kind"] != "race" and bool(finding.get("margin", 0) < old.get("margin", 0))


@dataclass(frozen=True)
class Trial:
    bench: Bench
    mutant: Mutant
    shipped: str
    mutated: str
    folder: Path

    def findings(self, case: str, engine: str) -> list[Json]:
        answer = ask(
            self.bench.attest, "check", case, "--engine", engine, "--arch", self.mutant.kernel.arch, "--jobs", 1
        )
        return list(answer.report["findings"])

    def shown_by(self, cases: list[str]) -> str:
        for case in cases:
            before = self.findings(case, self.shipped)
            for finding in self.findings(case, self.mutated):
                here = [old for old in before if self.mutant.moved(old) == (finding["kernel"], finding["site"])]
                milder = finding["verdict"] == "hazard" and any(old["verdict"] == "fail" for old in here)
                alike = [old for old in here if old["kind"] == finding["kind"] and not is_worse(finding, old)]
                if not milder and not alike:
                    return f"{finding['kind']} at {finding['site']}"
        return ""

    def gate(self, *flags: object) -> tuple[Answer, Claim]:
        kernel = self.mutant.kernel
        answer = gate(self.bench.attest, self.shipped, self.mutated, kernel.arch, self.folder / "gate", 1, *flags)
        regressions = [group for group in answer.report["groups"] if group["verdict"] == "regression"]
        shown = self.shown_by([case for group in regressions if (case := group.get("witness", {}).get("case"))])
        cases = sum(group.get("campaign_cases", 0) for group in answer.groups(kernel.name))
        return answer, Claim("regression" if regressions else "", shown, cases)

    def campaign(self, name: str, seconds: int, seed: int, jobs: int = 1) -> Claim:
        kernel = self.mutant.kernel
        aim = ("--engine", self.mutated, "--arch", kernel.arch, "--kernel", kernel.name.replace(".", r"\."))
        stop = ("--time", f"{seconds}s", "--known", self.bench.options.known, "--max-findings", 1)
        report = ask(
            self.bench.attest, "fuzz", *aim, *stop, "--seed", seed, "--jobs", jobs, "--out", self.folder / name
        ).report
        new = [finding for finding in report["findings"] if not finding["known"]]
        alarm = ", ".join(f"{finding['kind']} at {finding['site']}" for finding in new)
        cases = sum(report["counts"][verdict] for verdict in ("pass", "fail", "hazard"))
        return Claim(alarm, self.shown_by([finding["case"] for finding in new]), cases)

    @property
    def seed(self) -> int:
        return 2 * (int(self.bench.options.seed) * 1_000_000 + self.mutant.number)

    def keeps_wait_states(self) -> bool:
        """Whether the mutant only has fewer wait states, and on no path fewer than a rule needs."""
        if self.mutant.mutation.instruction.opcode != "s_nop":
            return False
        files = (
            Path(engine.removeprefix("aiter:")) / self.mutant.kernel.name for engine in (self.shipped, self.mutated)
        )
        before, after = ask(self.bench.attest, "scan", *files).report["files"]
        return [each["margin"] for each in before["findings"]] == [each["margin"] for each in after["findings"]]

    def run(self) -> Result:
        spare = self.keeps_wait_states()
        # Where a scan has shown it harmless, the gate is run only to see that it raises no alarm.
        answer, gated = self.gate("--cases", SPARE_CASES) if spare else self.gate()
        short = self.campaign("short", SHORT_SECONDS, self.seed)
        # Once a case has shown the mutant wrong, or a scan has shown it harmless, a long campaign could add nothing.
        settled = gated.shown or short.shown or spare
        long = None if settled else self.campaign("long", self.bench.options.long, self.seed + 1)
        return Result(self.mutant, answer, gated, short, long, spare)


def reason(result: Result) -> str:
    """Why a mutant was not both blocked and called new."""
    groups = result.answer.groups(result.mutant.kernel.name)
    evidence: Json = next((group["evidence"] for group in groups if group.get("evidence")), {})
    gated = f"the gate says {result.verdict} after {evidence.get('cases', result.gate.cases):,} cases"
    if result.wrong:
        tool, claim = next((tool, claim) for tool, claim in result.claims.items() if claim.shown)
        misses = [] if result.blocked else [f"{gated} and exits {result.answer.status}"]
        misses += [] if result.short.shown else [f"the short campaign misses it in {result.short.cases:,} cases"]
        return f"wrong: {tool} shows {claim.shown} within {claim.cases:,} cases; {'; '.join(misses)}"
    cases = result.short.cases + (result.long.cases if result.long else 0)
    is_unreached = evidence.get("executed_blocks", 0) < evidence.get("changed_blocks", 0)
    opcode = result.mutant.mutation.instruction.opcode
    if result.keeps_wait_states:
        return f"harmless: on no path does a rule need the wait states that it loses; {gated}"
    if opcode in WHY_SPARE and evidence.get("changed_blocks") and not is_unreached:
        return f"harmless wherever it ran: {WHY_SPARE[opcode]}; {gated}, and campaigns ran {cases:,} more"
    if is_unreached:
        effect = "the gate never executed its block; "
    elif "differing_cases" in evidence:
        effect = f"executed, and changes output bits in {evidence['differing_cases']:,} of the gate's cases; "
    else:
        effect = ""
    return f"not shown wrong: {effect}{gated}; no finding of its own in {cases:,} campaign cases"


def judge(bench: Bench, hsa: Path, shipped: str, number: int) -> Result | Row:
    """A row stands for a run that broke, which should not cost the results of all the others."""
    mutant = draw(hsa, bench.options.seed, number)
    folder = bench.scratch / f"mutant-{number}"
    try:
        result = Trial(bench, mutant, shipped, overlay(hsa, folder, {mutant.kernel.name: mutant.image}), folder).run()
    except AttestError as error:
        print(f"{mutant}: {error}", file=sys.stderr)
        return Row(str(mutant), str(error), "a verdict", False)
    alarms = "".join(f"; false alarm of {tool}: {alarm}" for tool, alarm in result.false_alarms.items())
    print(f"{mutant}: {'killed' if result.killed else reason(result)}{alarms}", file=sys.stderr)
    if result.killed and not alarms:
        shutil.rmtree(folder)
    return result


def with_all_cores(bench: Bench, shipped: str, result: Result) -> Result:
    """Mutants run side by side on a core each, so a short campaign that missed one is run again as a user runs it."""
    if not result.wrong or result.short.shown:
        return result
    folder = bench.scratch / f"mutant-{result.mutant.number}"
    trial = Trial(bench, result.mutant, shipped, f"aiter:{folder / 'hsa'}", folder)
    return replace(result, short=trial.campaign("alone", SHORT_SECONDS, trial.seed, bench.threads))


def tally(labels: list[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in sorted(Counter(labels).items()))


def spread(results: list[Result]) -> str:
    mutants = [result.mutant for result in results]
    sides = ([each.sort for each in mutants], [each.kernel.family for each in mutants])
    return f"{len(mutants)}: {'; '.join(map(tally, (*sides, [each.kernel.arch for each in mutants])))}"


def summary(results: list[Result]) -> Iterator[Row]:
    wrong = [result for result in results if result.wrong]
    blocked = [result.verdict for result in wrong if result.blocked]
    new = sum(bool(result.short.shown) for result in wrong)
    alarms = [tool for result in results for tool in result.false_alarms]
    others = [result.verdict for result in results if not result.wrong]
    yield Row("mutants drawn", spread(results), "at least 200", len(results) >= 200)
    yield Row("shown wrong", spread(wrong), "some", bool(wrong))
    yield Row("of those, blocked by the gate", f"{len(blocked)} ({tally(blocked)})", "all", len(blocked) == len(wrong))
    yield Row(f"of those, called new in {SHORT_SECONDS} s", str(new), "all", new == len(wrong))
    yield Row("the gate's verdicts on the rest", tally(others))
    yield Row("false alarms", str(len(alarms)), "none", not alarms)
    for result in results:
        if not result.killed:
            yield Row(str(result.mutant), reason(result), *(("both see it", False) if result.wrong else ("", None)))
        for tool, alarm in result.false_alarms.items():
            yield Row(str(result.mutant), f"{tool} says {alarm}, and `check` finds nothing new", "no alarm", False)


def run(bench: Bench) -> Iterator[Row]:
    if not (hsa := bench.hsa):
        yield Row("mutants", "skipped: AITER_ASM_DIR is not set")
        return
    shipped = overlay(hsa, bench.scratch / "shipped", {})
    with ThreadPoolExecutor(bench.threads) as pool:
        numbers = bench.options.only or range(bench.options.count)
        numbers = [number for number in numbers if bench.options.sort in (None, SORTS[number % len(SORTS)])]
        outcomes = list(pool.map(functools.partial(judge, bench, hsa, shipped), numbers))
    yield from summary([with_all_cores(bench, shipped, each) for each in outcomes if isinstance(each, Result)])
    yield from (each for each in outcomes if isinstance(each, Row))
