"""The compiled part of the package, which an installation without a toolchain lacks."""

try:
    import attest_native.judge as judge
except ModuleNotFoundError as error:
    raise ImportError(
        "attest was installed without its program and its judge, because they could not be built here; only the "
        "package for writing engines is there. They need clang and LLVM 22, HDF5 and a few small libraries. Install "
        "attest's wheel, or in a checkout run `tools/setup`, which fetches those, and then `pip install -v .`"
    ) from error

__all__ = ["judge"]
