"""torch.cuda for the stand-in's one device. Each launch is finished when it returns, so streams order nothing."""

import contextlib
import ctypes
import functools
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from attest.replies import Unsupported
from attest.rocm import environment
from attest.rocm.torch_tensors import GPU, is_gpu

# The product, the compute capability and the bytes of LDS.
_CHIPS = {"gfx942": ("AMD Instinct MI300X", (9, 4), 64 << 10), "gfx950": ("AMD Instinct MI355X", (9, 5), 160 << 10)}


@functools.cache
def _runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(str(environment.home() / "lib/libamdhip64.so"))
    library.hipGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_runtime(), name)(*arguments):
        raise RuntimeError(f"HIP error in {name}: {_runtime().hipGetErrorString(status).decode()}")


def _check(device: object) -> None:
    if device not in (None, -1) and not is_gpu(device):
        raise ValueError(f"Expected a cuda device, but got: {device}")


def synchronize(device: object = None) -> None:
    _check(device)
    _call("hipDeviceSynchronize")


def mem_get_info(device: object = None) -> tuple[int, int]:
    _check(device)
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


def _unmodelled(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise Unsupported(f"attest does not model {name}")

    return refuse


@dataclass(frozen=True)
class DeviceProperties:
    """Asking for any other property raises AttributeError, with its name."""

    name: str
    gcnArchName: str
    major: int
    minor: int
    multi_processor_count: int
    shared_memory_per_block: int
    shared_memory_per_multiprocessor: int
    warp_size: int = 64
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    L2_cache_size: int = 4 << 20
    is_integrated: int = 0
    is_multi_gpu_board: int = 0

    @property
    def total_memory(self) -> int:
        return mem_get_info()[1]


@functools.cache
def get_device_properties(device: object = None) -> DeviceProperties:
    _check(device)
    name, (major, minor), lds = _CHIPS[environment.architecture()]
    target = f"{environment.architecture()}:sramecc+:xnack-"
    return DeviceProperties(name, target, major, minor, environment.compute_units(), lds, lds)


class Event:
    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def wait(self, stream: object = None) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        synchronize()

    def elapsed_time(self, end_event: "Event") -> float:
        """The milliseconds that the executor took, which say nothing about a GPU."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1000


class Stream(contextlib.nullcontext["Stream"]):
    cuda_stream = 0
    device = GPU
    device_index = 0

    def __init__(self, device: object = None, priority: int = 0) -> None:
        _check(device)
        super().__init__(self)
        self.priority = priority

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: "Stream") -> None:
        pass

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        synchronize()


class Device(contextlib.nullcontext[None]):
    def __init__(self, device: object) -> None:
        _check(device)
        super().__init__()


def _answer(value: object) -> Callable[..., Any]:
    def answer(device: object = None) -> object:
        _check(device)
        return value

    return answer


def _modelled() -> dict[str, object]:
    properties, stream, generator = get_device_properties(), Stream(), torch.default_generator

    def manual_seed(seed: int) -> None:
        generator.manual_seed(int(seed))

    # No function may serve under two names: importing torch._dynamo checks that.
    return {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: False,
        "init": lambda: None,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": _answer(None),
        "device": Device,
        "device_of": lambda tensor: Device(None),
        "get_arch_list": lambda: [environment.architecture()],
        "get_device_properties": get_device_properties,
        "get_device_name": _answer(properties.name),
        "get_device_capability": _answer((properties.major, properties.minor)),
        "synchronize": synchronize,
        "Event": Event,
        "Stream": Stream,
        "current_stream": _answer(stream),
        "default_stream": _answer(stream),
        "set_stream": lambda stream: None,
        "stream": lambda stream: contextlib.nullcontext(),
        # There is no caching allocator, so there is nothing to give back or to reset.
        "empty_cache": lambda: None,
        "reset_peak_memory_stats": _answer(None),
        "mem_get_info": mem_get_info,
        # Host and device draw from one generator.
        "default_generators": (generator,),
        "manual_seed": manual_seed,
        "manual_seed_all": lambda seed: manual_seed(seed),
        "initial_seed": lambda: generator.initial_seed(),
        "seed": lambda: generator.seed(),
        "seed_all": lambda: None,
        "get_rng_state": lambda device="cuda": generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": lambda state, device="cuda": generator.set_state(state),
        "set_rng_state_all": lambda states: generator.set_state(states[0]),
    }


def _refuse_autocast() -> None:
    """It would leave tensors on the CPU as they are, without a word."""
    enter = torch.autocast.__enter__

    def dressed(self: Any) -> Any:
        if self.device == "cuda" and self._enabled:
            _unmodelled('torch.autocast("cuda")')()
        return enter(self)

    torch.autocast.__enter__ = dressed


def dress() -> None:
    modelled = _modelled()
    # Left alone, many of the others would answer 0 or nothing, as they do before a GPU is initialised.
    others = [name for name in torch.cuda.__all__ if inspect.isfunction(getattr(torch.cuda, name, None))]
    dressed = {name: _unmodelled(f"torch.cuda.{name}") for name in others} | modelled
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.streams):
        vars(module).update({name: value for name, value in dressed.items() if hasattr(module, name)})
    torch.cuda.CUDAGraph.__new__ = _unmodelled("torch.cuda.CUDAGraph")
    torch.cuda.graph.__init__ = _unmodelled("torch.cuda.graph")
    torch.cuda._lazy_init = _unmodelled('this use of the device "cuda"')
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    torch._C._cuda_getDevice = lambda: 0
    torch._C._cuda_getArchFlags = environment.architecture
    _refuse_autocast()
