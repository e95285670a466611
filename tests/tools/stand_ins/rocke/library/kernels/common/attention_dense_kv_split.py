def combine_spec(spec, arch):
    return {"HEADS": spec.request.nhead_q, "SEGMENTS": spec.kv_segments}
