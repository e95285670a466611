def _reduce_signature(dtype):
    types = {"output": dtype, "segm_output": "f32", "segm_max": "f32", "segm_expsum": "f32", "seq_lens": "i32"}
    return [{"name": f"{name}_ptr", "type": f"ptr<{kind}, global>"} for name, kind in types.items()]
