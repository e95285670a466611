def attention_dense_runtime_args(spec):
    """The strides are those of packed BSHD tensors."""
    request = spec.request
    values = {
        "seqlen_q": request.seqlen_q,
        "seqlen_kv": request.seqlen_k,
        "num_query_heads": request.nhead_q,
        "num_kv_heads": request.nhead_k,
    }
    for port in "qkvo":
        rows, heads = (request.seqlen_q, request.nhead_q) if port in "qo" else (request.seqlen_k, request.nhead_k)
        strides = {"batch": rows * heads * 64, "head": 64, "token": heads * 64}
        values |= {f"stride_{port}_{axis}": stride for axis, stride in strides.items()}
    return values


def build_attention_dense(spec, *, arch):
    request = spec.request
    flags = {"CAUSAL": request.mask_type, "SINKS": request.use_sinks, "LSE": request.emit_lse}
    return "dense", {"DENSE": 1, "SEGMENTS": spec.kv_segments, **flags}
