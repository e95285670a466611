"""Tensors on the CPU say that they are on "cuda:0", and what is asked of "cuda" is made on the CPU."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

Function = Callable[..., Any]

# What Tensor.device answers. It is told from an equal device by its identity.
GPU = torch.device("cuda", 0)
_CPU = torch.device("cpu")
# The CPU where it was asked for as "cuda". It too is told by its identity.
_CPU_AS_GPU = torch.device("cpu")
_BASE = torch._C.TensorBase
_real_device = _BASE.device.__get__
_is_cpu = _BASE.is_cpu.__get__

_FACTORIES = (
    "arange as_tensor asarray bartlett_window blackman_window empty empty_permuted empty_strided eye full "
    "hamming_window hann_window kaiser_window linspace logspace normal ones rand randint randn randperm range "
    "scalar_tensor tensor tril_indices triu_indices zeros"
)
_LIKE_A_TENSOR = "empty_like full_like ones_like rand_like randint_like randn_like zeros_like"
_METHODS = "new_empty new_empty_strided new_full new_ones new_tensor new_zeros"


def is_gpu(device: object) -> bool:
    """Whether this names the GPU. It raises for a second one."""
    if device is GPU:
        return True
    if isinstance(device, bool) or not isinstance(device, int | str | torch.device):
        return False
    named = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if named.type == "cuda" and named.index:
        raise RuntimeError(f"invalid device ordinal: attest has one device, and no {named}")
    return bool(named.type == "cuda")


def _placed(tensor: Any) -> Any:
    """Remembers that the program put this memory on the GPU, so that a later .cuda() need not copy it."""
    if type(tensor) is torch.Tensor and tensor.layout is torch.strided:
        tensor.untyped_storage().on_gpu = True
    return tensor


def _factory(make: Function, follows_a_tensor: bool) -> Function:
    @functools.wraps(make)
    def dressed(*args: Any, **kwargs: Any) -> Any:
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        device = kwargs.get("device")
        if device is None:
            made = make(*args, **kwargs)
            return _placed(made) if follows_a_tensor or torch.utils._device.CURRENT_DEVICE is _CPU_AS_GPU else made
        if not is_gpu(device):
            return make(*args, **kwargs)
        kwargs["device"] = _CPU
        return _placed(make(*args, **kwargs))

    return dressed


def _to(self: Any, *args: Any, **kwargs: Any) -> Any:
    """A move between host and device copies, as it does on a GPU: a kernel must not change the other side's values."""
    device = args[0] if args else kwargs.get("device")
    if isinstance(device, torch.dtype) and "device" in kwargs:
        kwargs["dtype"], args, device = device, args[1:], kwargs["device"]
    # Under a TorchFunctionMode, the calls below come back here.
    if device is _CPU_AS_GPU or not isinstance(device, int | str | torch.device):
        return _BASE.to(self, *args, **kwargs)
    kwargs.pop("device", None)
    if not is_gpu(device):
        return _BASE.to(self, device, *args[1:], **(kwargs | {"copy": True} if len(args) < 4 else kwargs))
    # Nothing says where a computed tensor is. Moving it to another tensor's device is taken to mean that it is there.
    if device is not GPU and len(args) < 4 and not getattr(self.untyped_storage(), "on_gpu", False):
        kwargs["copy"] = True
    return _placed(_BASE.to(self, _CPU_AS_GPU, *args[1:], **kwargs))


def _cuda(self: Any, device: object = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    return _to(self, "cuda" if device is None else device, **kwargs)


def _dress_default_device() -> None:
    """torch.set_default_device() and `with torch.device(...)` both go through this class."""
    context = torch.utils._device.DeviceContext
    initialise, default_device = context.__init__, torch.get_default_device

    def dressed(self: Any, device: object) -> None:
        initialise(self, _CPU if is_gpu(device) else device)
        if is_gpu(device):
            self.device = _CPU_AS_GPU

    context.__init__ = dressed
    torch.get_default_device = lambda: GPU if torch.utils._device.CURRENT_DEVICE is _CPU_AS_GPU else default_device()


def _dress_generator() -> None:
    real = torch.Generator

    class SameType(type(real)):  # type: ignore[misc]
        """Libraries look the type up in tables, and test generators that C++ made against it."""

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is real

        def __hash__(cls) -> int:
            return hash(real)

    def new(cls: type, device: object = "cpu") -> Any:
        return real(_CPU if is_gpu(device) else device)

    torch.Generator = SameType("Generator", (real,), {"__new__": new, "__module__": real.__module__})


def dress() -> None:
    # PyTorch remembers which functions take the default device. It must see the real ones.
    torch.utils._device._device_constructors()
    for owner, names in ((torch, _FACTORIES), (torch, _LIKE_A_TENSOR), (torch.Tensor, _METHODS)):
        for name in names.split():
            setattr(owner, name, _factory(getattr(owner, name), follows_a_tensor=names is not _FACTORIES))
    tensor = torch.Tensor
    tensor.device = property(lambda self: GPU if _is_cpu(self) else _real_device(self))
    tensor.is_cuda = property(_is_cpu)
    tensor.get_device = lambda self: 0 if _is_cpu(self) else -1
    tensor.to = _to
    tensor.cuda = _cuda
    tensor.cpu = lambda self, **kwargs: _to(self, _CPU, **kwargs)
    tensor.pin_memory = lambda self: self.clone()
    tensor.record_stream = lambda self, stream: None
    _dress_default_device()
    _dress_generator()
