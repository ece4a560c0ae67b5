"""Dropping a polynomial's leading zeros, as NumPy does, without dropping their derivatives.

The shorter array carries a note of the longer one, which the functions of polynomials use in its
place. Any other use of it that affects a derivative draws a warning.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.operands import as_array, as_static, known_int, usually_all
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import is_active
from pyad.tracing.registry import implements

_PURPOSE = "untrimmed"


def vector(p: Any) -> Any:
    return as_static(np.atleast_1d(as_array(p)))


def untrimmed(p: Any) -> Any:
    """The coefficients `p`, with the leading zeros that they have lost."""
    if not isinstance(p, Array) or (full := p.storage.notes.get((_PURPOSE, p.identity))) is None:
        return p
    p.element([0])  # this counts as a read
    p.storage.assumed_in = p.storage.enclosing_region()  # a later write would outdate the note
    return full


def _standing_for(short: Array, full: Array) -> Array:
    short.storage.notes[_PURPOSE, short.identity] = full
    return short


def shortened(full: Any, length: int) -> Any:
    """The last `length` coefficients of `full`, whose others are zero."""
    short = full[len(full) - length :]
    if length == len(full) or not is_active(full):
        return short
    marked = with_warning(
        short,
        True,
        "NumPy has dropped a polynomial's leading coefficients, which are zero here, and their "
        "derivatives with them.",
        "Evaluate it with np.polyval, or use np.convolve, which keeps them.",
    )
    return _standing_for(marked, full.copy())


def trimmed(p: Any) -> Any:
    """The coefficients `p` from the first that is not zero, or else just one zero."""
    full = vector(p)
    if full.ndim != 1:
        raise ValueError("Polynomial must be 1d only.")
    if not len(full):
        return np.pad(full, (0, 1))
    if len(full) == 1 or usually_all(full[0] != 0, "a leading coefficient is not zero"):
        return full
    return shortened(untrimmed(full), known_int((full != 0).cumsum().astype(bool).sum()) or 1)


def with_all_derivatives(function: Callable[..., Any], *polynomials: Any) -> Any:
    """`function(*polynomials)`, a polynomial that carries what their dropped zeros give it."""
    given = list(map(vector, polynomials))
    short, full = function(*given), list(map(untrimmed, given))
    is_whole = all(a is b for a, b in zip(given, full, strict=True))
    return short if is_whole else _standing_for(short.copy(), function(*full))


# `pyad.polyfills.polynomials` calls these.
implements(trimmed, creates=True)(trimmed)
implements(untrimmed, creates=True)(untrimmed)
