"""Writes the graphs, sweeps and cases below some folders as inputs for readers_fuzzer.

Usage: seed_corpus.py CORPUS FOLDER...
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path


def groups(folder: Path) -> Iterator[list[Path]]:
    for path in sorted(folder.rglob("*.json")):
        if path.name == "graph.template.json":
            yield [path, path.with_name("sweep.json"), path.with_name("support.json")]
        elif path.name not in ("sweep.json", "support.json") and len(path.suffixes) == 1:
            yield [path, path.with_suffix(".meta.json"), path.with_suffix(".support.json")]


def main() -> None:
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    found = [group for folder in sys.argv[2:] for group in groups(Path(folder))]
    for number, group in enumerate(found):
        documents = [json.loads(path.read_bytes()) for path in group if path.exists()]
        texts = [json.dumps(document, separators=(",", ":")) for document in documents]
        (corpus / f"seed-{number}").write_text("\0".join(texts))


if __name__ == "__main__":
    main()
