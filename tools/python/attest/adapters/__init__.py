"""Engines for other libraries. Each module is a program: `python -m attest.adapters.NAME --help`."""
