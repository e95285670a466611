"""A mock of rocKE's backward dispatcher. A deterministic plan has a stage that the adapter does not know."""

from collections import namedtuple
from types import SimpleNamespace

AttentionBwdRequest = namedtuple("AttentionBwdRequest", "problem arch")


def dispatch_attention_bwd(request):
    problem = request.problem
    if problem.other_features:
        raise ValueError(f"UNSUPPORTED_FEATURE: {', '.join(problem.other_features)}")

    def step(stage, source, target):
        return SimpleNamespace(
            stage=stage,
            kernel=stage,
            grid=(1, problem.h_q, problem.b),
            block=64,
            pointers={"SRC": source, "DST": target, "SEQ": "seq_len_q" if problem.padding else None},
            scalars={"q_h": problem.strides["q"][1], "scale": problem.scale, "left": problem.left_bound},
        )

    last = "dq" if problem.deterministic else "convert"
    launches = (step("prep", "lse", "WS_LSE2"), step("main", "do", "WS_DQ"), step(last, "WS_DQ", "dq"))
    plan = SimpleNamespace(
        launches=launches,
        specs={each.stage: each.stage for each in launches},
        workspace_layout={"WS_DQ": (0, 1000), "WS_LSE2": (1024, 24)},
    )
    return SimpleNamespace(candidate=SimpleNamespace(name="bwd"), spec=plan, kernel_id=SimpleNamespace(spec_hash="h"))
