"""Imports AITER from a checkout. Its own JIT builds its modules, in attest's cache and from a copy of their sources."""

import importlib
import importlib.metadata
import inspect
import multiprocessing
import os
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType

from attest.replies import Unsupported
from attest.rocm import cache, environment, needs, sdk

_ASSEMBLY_MODULES = (
    "module_fmha_v3_fwd",
    "module_fmha_v3_varlen_fwd",
    "module_fmha_v3_bwd",
    "module_fmha_v3_varlen_bwd",
    "module_attention_asm",
)
_HIP_MODULES = {"gfx942": "module_mha_fwd_native_splitkv", "gfx950": "module_fmha_fwd_bf16_opus"}
# AITER reads these when it builds.
_BUILD_VARIABLES = (
    "AITER_ASM_DEBUG",
    "AITER_DISABLE_KERNARG_PRELOAD",
    "AITER_FP4x2",
    "AITER_SYMBOL_VISIBLE",
    "ENABLE_ROPE_POSITIONS_INT32",
)


def attention_modules() -> list[str]:
    """What flash_attn_func, its relatives and paged attention load, outside Composable Kernel. The slowest is first."""
    return [_HIP_MODULES[environment.architecture()], *_ASSEMBLY_MODULES]


def _sources(checkout: Path) -> list[Path]:
    """What a build can read. Code objects are loaded when they are launched, so a change to one builds nothing."""
    folders = ("csrc", "hsa", "gradlib", "3rdparty/ck_helper")
    return [path for folder in folders for path in cache.files_under(checkout / folder) if path.suffix != ".co"]


def _composable_kernel(checkout: Path) -> Path | None:
    folder = Path(os.environ.get("CK_DIR", checkout / "3rdparty/composable_kernel"))
    return folder.resolve() if (folder / "include/ck_tile").is_dir() else None


def _build_folder(checkout: Path) -> Path:
    jit = checkout / "aiter/jit"
    recipes = [*sorted(jit.glob("*.py")), *sorted(jit.glob("*.json")), *cache.files_under(jit / "utils")]
    sources = _sources(checkout)
    toolchain = Path(sdk.__file__).parent
    key = [
        environment.architecture(),
        sys.version,
        *map(importlib.metadata.version, ("torch", "pybind11")),
        str(needs.require("torch")),
        sdk.folder().name,
        *cache.contents(toolchain, [toolchain / f"{name}.py" for name in ("hipcc", "command_line", "torch_headers")]),
        *(f"{name}={os.environ.get(name)}" for name in _BUILD_VARIABLES),
        *cache.contents(checkout, sources + recipes),
    ]
    if kernels := _composable_kernel(checkout):
        parts = ("include", "library/include", "example/ck_tile")
        key += cache.contents(kernels, [path for part in parts for path in cache.files_under(kernels / part)])

    def copy(into: Path) -> None:
        for path in sources:
            copied = into / "meta" / path.relative_to(checkout)
            copied.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copied)

    return cache.entry("aiter", cache.digest(key), copy)


def _checkout_of(package: ModuleType) -> Path:
    return Path(package.__path__[0]).resolve().parent


def prepare(package: ModuleType) -> None:
    """sitecustomize calls this before the code of `aiter` runs, however the package came to be imported."""
    checkout = _checkout_of(package)
    if not (checkout / "csrc").is_dir() or os.environ.get("AITER_TRITON_ONLY") == "1":
        # A wheel brings its modules, and Triton's kernels need none. What is built all the same stays out of it.
        own = cache.digest(cache.contents(checkout, cache.files_under(checkout / "csrc")))
        os.environ["AITER_JIT_DIR"] = str(
            environment.cache() / "aiter" / cache.digest([str(checkout), own, environment.architecture()])
        )
        return
    for need in ("torch", "aiter-packages", "python-headers", "compiler", "hip-headers", "device-libraries"):
        needs.require(need)
    folder = _build_folder(checkout)
    kernels = _composable_kernel(checkout)
    os.environ |= {
        "AITER_JIT_DIR": str(folder / "jit"),
        "AITER_META_DIR": str(folder / "meta"),
        # AITER's C++ templates are built under this folder, by default in the home folder and under a fixed name.
        "AITER_ROOT_DIR": str(folder),
        "GPU_ARCHS": environment.architecture(),
        "CK_DIR": str(kernels or folder / "absent"),
        "CXX": str(environment.home() / "bin/hipcc"),
        # Paths under it are hashed as relative ones, so two checkouts share the objects that they have in common.
        "CCACHE_BASEDIR": str(folder),
        # Python reads this once, as it is imported, and must route as it does in production.
        "ENABLE_CK": "1",
    }
    core = importlib.import_module("aiter.jit.core")
    # The builds read it again. Without Composable Kernel's headers, they must use AITER's substitutes.
    os.environ["ENABLE_CK"] = "1" if kernels else "0"
    os.environ["AITER_ASM_DIR"] = vars(core)["AITER_ASM_DIR"] = f"{checkout}/hsa/"
    _guard_builds(core)


def _guard_builds(core: ModuleType) -> None:
    """AITER copies a module into place in several writes, and another process may load what is there by then."""
    build, load = core.build_module, core.get_module
    folder = Path(core.get_user_jit_dir())

    def build_once(md_name: str, *args: object, **kwargs: object) -> None:
        with cache.locked(folder / md_name):
            if not _is_built(folder, md_name):
                build(md_name, *args, **kwargs)
                (folder / f"{md_name}.built").touch()
        importlib.invalidate_caches()

    def load_whole(md_name: str) -> object:
        if md_name not in sys.modules and not _is_built(folder, md_name):
            raise ModuleNotFoundError(md_name)
        return load(md_name)

    build_once.__signature__ = inspect.signature(build)  # type: ignore[attr-defined]
    vars(core).update(build_module=build_once, get_module=load_whole)


def _is_built(folder: Path, name: str) -> bool:
    return (folder / f"{name}.built").exists()


def import_aiter(checkout: Path) -> ModuleType:
    """The `aiter` package of this checkout. A process can hold only one."""
    checkout = checkout.resolve()
    if not (checkout / "aiter/jit/core.py").is_file() or not (checkout / "csrc").is_dir():
        raise Unsupported(f"{checkout} is not a whole checkout of AITER: it needs aiter/, csrc/ and hsa/")
    environment.home()
    sys.path.insert(0, str(checkout))
    package = importlib.import_module("aiter")
    if _checkout_of(package) != checkout:
        raise Unsupported(f"this process has already imported AITER from {_checkout_of(package)}")
    return package


def _build(name: str) -> None:
    core = sys.modules["aiter.jit.core"]
    arguments = core.get_args_of_build(name) | {"md_name": name}
    if name == "module_attention_asm":
        # AITER does the same for each module that it calls through ctypes.
        arguments["torch_exclude"] = True
    accepted = inspect.signature(core.build_module).parameters
    core.build_module(**{key: value for key, value in arguments.items() if key in accepted})


def missing_modules(names: Iterable[str]) -> list[str]:
    return [name for name in names if not _is_built(Path(os.environ["AITER_JIT_DIR"]), name)]


def build_modules(names: Iterable[str]) -> None:
    """After import_aiter(), builds those that are missing, one on each core. It raises if one fails."""
    if missing := missing_modules(names):
        # Forked, because each worker would take seconds to import AITER.
        workers = min(len(missing), len(os.sched_getaffinity(0)))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
            list(pool.map(_build, missing))
        importlib.invalidate_caches()
