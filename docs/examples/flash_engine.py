import flash
from attest import Declined, Numerics, serves
from torch import Tensor, bfloat16


@serves(types=["bfloat16"], head_sizes=[(64, 64)], numerics=Numerics(flushes_subnormals=True))
def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    if q.dtype != bfloat16:
        raise Declined("type", "the kernel is for bfloat16")
    if not q.shape[2:] == k.shape[2:] == v.shape[2:] == (q.shape[2], 64):
        raise Declined("shape", "q, k and v need the same heads, of size 64")
    return flash.attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)).transpose(1, 2)
