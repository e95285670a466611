"""Gathers the keywords of a call from files, under the names that people give them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from attest.judge import files
from attest.testing.arguments import SETTINGS, TENSORS
from attest.testing.arrays import Array, array_of

_ALIASES = {
    "q": "query",
    "k": "key k_cache key_cache",
    "v": "value v_cache value_cache",
    "out": "o output attn_out attn_output",
    "lse": "softmax_lse logsumexp stats",
    "attn_mask": "mask bias attn_bias",
    "sinks": "sink",
    "grad_out": "do dout d_out grad_o grad_output",
    "grad_q": "dq grad_query q_grad",
    "grad_k": "dk grad_key k_grad",
    "grad_v": "dv grad_value v_grad",
    "grad_attn_mask": "dbias",
    "grad_sinks": "dsink",
    "cu_seqlens_k": "cu_seqlens_kv",
    "seqlens_q": "seqused_q",
    "seqlens_k": "seqused_k seqlens_kv cache_seqlens context_lens",
    "block_table": "block_tables page_table",
    **{f"{name}_descale": f"descale_{name}" for name in "qkv"},
    "is_causal": "causal",
    "scale": "softmax_scale sm_scale",
}
_KEYWORDS = {name: [name] for name in (*TENSORS, *SETTINGS, "dropout_p")}
_KEYWORDS |= {alias: [name] for name, aliases in _ALIASES.items() for alias in aliases.split()}
_KEYWORDS |= {"cu_seqlens": ["cu_seqlens_q", "cu_seqlens_k"]}
# The lengths say the same.
_KEYWORDS |= {name: [] for name in ("max_seqlen", "max_seqlen_q", "max_seqlen_k")}


def _keywords_of(name: str) -> list[str] | None:
    """Of "q" and "layer.0.Q" alike, but not of "q.grad"."""
    text = name.strip().lower().replace("-", "_")
    return _KEYWORDS.get(text.replace(".", "_"), _KEYWORDS.get(text.rpartition(".")[2]))


def _named(name: str, source: str, read: dict[Path, files.Entries]) -> tuple[Any, Path, str]:
    """The value, the file and the entry of NAME=FILE or NAME=FILE:ENTRY."""
    file, _, entry = (source, "", "") if Path(source).exists() else source.rpartition(":")
    path = Path(file or source)
    entries = dict(read[path] if path in read else read.setdefault(path, files.read(path)))
    entry = entry if file else ""
    if len(entries) == 1 and not entry:
        (entry,) = entries
    if entry not in entries:
        raise ValueError(f"{path}: say which entry is {name}, as in {name}={path}:ENTRY; it has {', '.join(entries)}")
    return entries[entry], path, entry


def _entries(words: Sequence[str]) -> Iterator[tuple[str, Any, str]]:
    """Each with its name and where it is from."""
    read: dict[Path, files.Entries] = {}
    renamed = set()
    whole: list[Path] = []
    for word in words:
        name, is_named, source = word.partition("=")
        if is_named and not Path(word).exists():
            value, path, entry = _named(name, source, read)
            renamed.add((path, entry))
            yield name, value, str(path)
        elif Path(word).is_dir():
            whole += sorted(path for path in Path(word).iterdir() if path.suffix.lower() in files.READERS)
        else:
            whole.append(Path(word))
    for path in whole:
        entries = read[path] if path in read else files.read(path)
        for entry, value in entries:
            # np.savez and safetensors make up a name for a lone tensor, so the file's own is better.
            is_lone = len(entries) == 1 and _keywords_of(entry) is None
            if (path, entry) not in renamed:
                yield path.stem if is_lone else entry, value, str(path)


def _plain(name: str, value: Any) -> Any:
    """A setting that was saved as an array."""
    if getattr(getattr(value, "dtype", None), "kind", "") == "U":
        return str(value)
    if not (isinstance(value, Array) or hasattr(value, "__dlpack__")):
        return value
    numbers = array_of(name, value).numbers()
    return numbers.item() if numbers.size == 1 else numbers.tolist()


def gather(words: Sequence[str], ignored: Collection[str]) -> dict[str, Any]:
    """An entry that attest does not know is an error, since it may be an output that would go unchecked."""
    keywords: dict[str, Any] = {}
    sources: dict[str, str] = {}
    unknown = []
    for name, value, source in _entries(words):
        if value is None or name in ignored:
            continue
        if (meanings := _keywords_of(name)) is None:
            unknown.append((source, name))
        for keyword in meanings or ():
            if keyword in keywords:
                raise ValueError(f"{keyword} is given twice: as {sources[keyword]}, and as {name} in {source}")
            sources[keyword] = f"{name} in {source}"
            try:
                keywords[keyword] = array_of(name, value) if keyword in TENSORS else _plain(name, value)
            except (TypeError, ValueError) as error:
                raise ValueError(f"{source}: {error}") from None
    if unknown:
        source, name = unknown[0]
        names = ", ".join(name for _, name in unknown[:12]) + ", ..." * (len(unknown) > 12)
        raise ValueError(
            f"{source}: attest does not know {names}. "
            f"Say what each is, as in q={source}:{name}, or pass --ignore {name}"
        )
    if missing := [name for name in ("q", "k", "v", "out") if name not in keywords]:
        raise ValueError(f"{' '.join(words)}: there is no {' and no '.join(missing)}; add a file as {missing[0]}=FILE")
    return keywords
