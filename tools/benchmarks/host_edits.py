"""One-token changes to AITER's host code, and changes that mean nothing. Each is found by a pattern."""

import re
from dataclasses import dataclass
from pathlib import Path

PYTHON = "aiter/ops/mha.py"
FORWARD = "csrc/cpp_itfs/mha_fwd.cu"
BACKWARD = "csrc/cpp_itfs/mha_bwd.cu"
ENTRY = "csrc/py_itfs_cu/asm_{}.cu"


@dataclass(frozen=True)
class Edit:
    what: str
    file: str
    pattern: str
    """Its first match counts, and of that the first group is replaced."""
    replacement: str

    def applied(self, checkout: Path) -> str:
        text = (checkout / self.file).read_text(encoding="utf-8")
        found = re.search(self.pattern, text, re.DOTALL)
        if not found:
            raise LookupError(f"{self.file} has no place for {self.what}")
        return text[: found.start(1)] + self.replacement + text[found.end(1) :]


BREAKING = (
    Edit("a window is let into the assembly", PYTHON, r"def can_impl_fmha_v3_fwd.*?not (swa)", "False"),
    Edit("the forward assembly is kept from 130 queries", PYTHON, r"seqlen_q > (128)", "256"),
    Edit("a softcap is let into the assembly", PYTHON, r"def _flash_attn_varlen_forward.*?soft_cap (==) 0", ">="),
    Edit("K and V are swapped", PYTHON, r"= fmha_v3_fwd\(\s+q,\s+(k,\s+v),", "v, k"),
    Edit("the backward drops the scale", PYTHON, r"class FlashAttnFunc.*?dropout_p,\s+(ctx\.softmax_scale)", "1.0"),
    Edit("dQ is not zeroed", PYTHON, r"dq\.(zero_)\(\)", "detach"),
    Edit("dK is returned for dV", PYTHON, r"class FlashAttnVarlenFunc.*?dv = (dv)\[", "dk"),
    Edit("the group backward gets Q's longest for K's", PYTHON, r"ctx\.max_seqlen_k = (max_seqlen_k)", "max_seqlen_q"),
    Edit(
        "fp8 takes K's descale for V",
        PYTHON,
        r"def flash_attn_fp8_pertensor.*?_flash_attn_forward.*?v_descale=(v)",
        "k",
    ),
    Edit("Composable Kernel is told no mask", PYTHON, r"= mha_fwd\(.*?(causal)", "False"),
    Edit("paged attention gets one query", "aiter/ops/attention.py", r"    _pa_fwd_asm\(.*?(max_qlen)", "1"),
    Edit("V's row stride is K's", FORWARD, r"s_v_Seqs\s*= a\.(stride_v)", "stride_k"),
    Edit("the group grid is rounded down", FORWARD, r"gdz = \(\(a\.seqlen_q \+ (ts_qo) - 1", "1"),
    Edit("the forward drops the scale", FORWARD, r"args\.scalar\s*= (a\.scale_s)", "1"),
    Edit("a head size of 192 is refused", FORWARD, r"hdim_ok = .*?== (192)", "193"),
    Edit("the pre-pass's grid is rounded down", BACKWARD, r"max_seqlen_q \+ (ts_odo) - 1", "1"),
    Edit("dK's head stride is K's", BACKWARD, r"Hs_dk\s*= a\.(nhead_stride_dk)", "nhead_stride_k"),
    Edit("the dQ workspace is not zeroed", BACKWARD, r"dq_acc_bytes, /\*zero_init=\*/(true)", "false"),
    Edit("O's batch stride is Q's", ENTRY.format("mha_fwd"), r"batch_stride_o = (out)\.", "q"),
    Edit("a page's stride is a head's", ENTRY.format("pa"), r"args\.Bs\s*= (stride_KV_blk)", "stride_KV_head"),
)


def reworded(checkout: Path) -> dict[str, str]:
    """New comments, and new names for local variables, in files that run, that do not, and that are shared."""
    names = {
        PYTHON: ("gqa_ratio", "group"),
        FORWARD: ("tune_opt", "tuning"),
        BACKWARD: ("a16_pad_seq", "padded_rows"),
        "aiter/mla.py": ("", ""),
        ENTRY.format("mla"): ("", ""),
    }
    files = {}
    for file, (old, new) in names.items():
        text = (checkout / file).read_text(encoding="utf-8")
        comment = "# A comment.\n" if file.endswith(".py") else "// A comment.\n"
        files[file] = comment + (re.sub(rf"\b{old}\b", new, text) if old else text)
    return files
