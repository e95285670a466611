def build_unified_attention_reduce_tiled(spec, *, arch):
    return "combine", {"COMBINE": 1, **spec}
