from dataclasses import make_dataclass

FIELDS = """
b h_q h_k h_v s_q s_kv d_qk d_v dtype k_dtype v_dtype o_dtype do_dtype dq_dtype dk_dtype dv_dtype strides lse_dims
lse_strides layout left_bound right_bound bottom_right padding has_seq_len_q has_seq_len_kv seq_len_dtype seq_len_stride
tensor_alignment scale has_bias want_dbias deterministic alibi other_features num_cus
"""
AttnBwdRequest = make_dataclass("AttnBwdRequest", [(name, object, None) for name in FIELDS.split()])
