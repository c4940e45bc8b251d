"""Measures how deep-learning training scales over devices, and whether the speedup is real."""

__version__ = "0.1.0"
