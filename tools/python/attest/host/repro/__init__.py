"""Writes a call of an engine's function as a script that needs only PyTorch and the library. See docs/host-code.md."""
