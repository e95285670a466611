def attn_bwd_params(stage):
    return ("SRC", "Q"), ("DST", "Q"), ("SEQ", "Q"), ("q_h", "q"), ("scale", "f"), ("left", "i")


def build_attn_bwd_main(spec, *, arch):
    assert spec == "main"
    return "idle", {}
