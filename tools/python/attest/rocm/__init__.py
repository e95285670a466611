"""The ROCm-shaped environment in which libraries compile and run unmodified. See docs/rocm-environment.md."""
