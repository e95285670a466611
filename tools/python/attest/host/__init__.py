"""The process in which a `python:` engine's function, or a checkout of AITER, runs on the HIP stand-in."""
