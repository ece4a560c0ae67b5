"""Exact derivatives of unmodified, in-place NumPy code."""

from pyad.errors import (
    MemoryLimitError,
    MutationError,
    NotDifferentiableError,
    PreparationMismatchError,
    PyadError,
    UnsupportedError,
)
from pyad.wrappers import Cache, Constant

__all__ = [
    "Cache",
    "Constant",
    "MemoryLimitError",
    "MutationError",
    "NotDifferentiableError",
    "PreparationMismatchError",
    "PyadError",
    "UnsupportedError",
]
