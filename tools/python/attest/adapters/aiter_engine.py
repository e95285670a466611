"""`--engine aiter:CHECKOUT`."""

import importlib
from collections.abc import Mapping
from pathlib import Path

from attest.adapters import aiter_checkout, aiter_sources
from attest.adapters.aiter_composable import defer_composable_kernel
from attest.host.function_engine import FunctionEngine
from attest.host.output import tell_user


class Checkout(FunctionEngine):
    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout
        aiter_checkout.import_aiter(checkout)
        if missing := aiter_checkout.missing_modules(aiter_checkout.attention_modules()):
            tell_user(f"attest: AITER is building {len(missing)} modules of {checkout}, which are then cached\n")
            aiter_checkout.build_modules(missing)
        # It imports AITER, which could not be found until now.
        calls = importlib.import_module("attest.adapters.aiter_mha")
        defer_composable_kernel(calls.mha, checkout)
        super().__init__(calls.FUNCTIONS)

    def unreached_files(self) -> Mapping[str, str]:
        return aiter_sources.unreached(self.checkout)


def open_engine(checkout: str) -> Checkout:
    return Checkout(Path(checkout).resolve())
