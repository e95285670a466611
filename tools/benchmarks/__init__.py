"""Benchmarks for tools/bench. Each module but `harness` has `run(bench: Bench) -> Iterator[Row]`."""
