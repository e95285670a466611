def build_attn_bwd_prep(spec, *, arch):
    assert spec == "prep"
    return "idle", {}


def build_attn_bwd_convert(spec, *, arch):
    assert spec == "convert"
    return "idle", {}
