"""rocKE's attention dispatchers, with plans for its dense and backward kernels. Put rocke/library on PYTHONPATH.

Written from rocKE's sources and tested against a mock. It has never run against the real library.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from attest import Declined, Engine, Kernel, Option, Plan, Problem, Profile, Route, Unsupported, serve
from attest.adapters import rocke_backward, rocke_forward
from attest.adapters.rocke_library import TYPES, Binding, Library

DENSE_SPEC_IDS = {"gfx942": "gfx942_dense", "gfx950": "gfx950_dense_grid"}
OPTIONS = (
    Option("spelling", ("kind", "bounds"), "a causal mask as a mask_type, or as right_bound 0"),
    Option("layout", ("auto", "explicit", "strided"), "explicit sets layout and tensor_layout; strided sets kv_layout"),
)
DRAWN_FEATURES = sorted({*rocke_forward.LAUNCHED_FEATURES, *rocke_backward.LAUNCHED_FEATURES})
# It stands for the code and the launch that the adapter does not see. With no hash, the route is never `unchanged`.
UNBOUND = Kernel("unbound")


class RocKe(Engine):
    profiles = (Profile("*", list(TYPES), ((64, 64), (128, 128)), optional=DRAWN_FEATURES, query_tile=256),)

    def __init__(self, arch: str, field_options: Sequence[Option], only_bound: bool) -> None:
        self.library = Library(arch)
        self.only_bound = only_bound
        pins = [Option("spec_id", ("auto", DENSE_SPEC_IDS[arch]), "pins a candidate")] if arch in DENSE_SPEC_IDS else []
        self.field_options = list({option.name: option for option in (*pins, *field_options)}.values())
        self.options = (*OPTIONS, *self.field_options)

    def dispatch(self, problem: Problem) -> Any:
        if "backward" in problem.features:
            return rocke_backward.dispatch(self.library, problem)
        values = {option.name: problem.options.get(option.name, option.values[0]) for option in self.field_options}
        fields = {name: int(value) if value.lstrip("-").isdigit() else value for name, value in values.items()}
        return rocke_forward.dispatch(self.library, problem, fields)

    def bind(self, problem: Problem, result: Any) -> Binding:
        bind = rocke_backward.bind if "backward" in problem.features else rocke_forward.bind
        return bind(self.library, problem, result)

    def route(self, problem: Problem) -> Route:
        result = self.dispatch(problem)
        names = (rocke_backward.kernel_names if "backward" in problem.features else rocke_forward.kernel_names)(result)
        spec_hash = result.kernel_id.spec_hash
        try:
            launched = [step.launch.kernel for step in self.bind(problem, result).steps]
        except Unsupported as limit:
            if self.only_bound:
                raise Declined("unbound", str(limit)) from limit
            return Route([*(Kernel(name, spec_hash) for name in names), UNBOUND])
        code_hash = f"{spec_hash}+{self.library.generator_hash}"
        return Route([Kernel(name, code_hash) for name in dict.fromkeys([*names, *launched])])

    def plan(self, problem: Problem, will_run: bool) -> Plan:
        result = self.dispatch(problem)
        try:
            binding = self.bind(problem, result)
        except Unsupported:
            if will_run:
                raise
            return Plan([])
        if not will_run:
            return Plan([step.launch for step in binding.steps], binding.scratch)
        return Plan([self.library.compile(step, result.kernel_id.spec_hash) for step in binding.steps], binding.scratch)


def field_option(text: str) -> Option:
    name, _, values = text.partition("=")
    return Option(name, values.split(","), "a field of rocKE's AttentionRequest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--field",
        type=field_option,
        action="append",
        default=[],
        metavar="NAME=V1[,V2]",
        help="make a field of AttentionRequest an option, such as tuning_id=auto,ID",
    )
    parser.add_argument("--only-bound", action="store_true", help="decline what the adapter cannot launch")
    arguments = parser.parse_args()
    serve(lambda arch: RocKe(arch, arguments.field, arguments.only_bound))


if __name__ == "__main__":
    main()
