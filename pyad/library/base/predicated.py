"""`x[mask]` as a predicated value.

Beside the packed elements, such an array carries the same values in their original places. An
elementwise operation computes both forms. A sum, or a store under the same mask, reads only the
second; then nothing reads the first, and the core drops it along with the loop that packs it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyad.library.base.operands import Operand, copied
from pyad.tracing.arrays import Array

_PURPOSE = "unpacked"


class Unpacked(NamedTuple):
    """`values[mask]` is the packed array. Neither is ever written."""

    mask: Array
    values: Array


def snapshot(mask: Array) -> Array:
    """A copy of `mask`, which is the same object for as long as `mask` is unchanged."""
    return mask.remembered("snapshot", lambda: copied(mask))


def attach(packed: Any, form: Unpacked) -> None:
    packed.remembered(_PURPOSE, lambda: form)


def unpacked(x: Operand) -> Unpacked | None:
    form: Unpacked | None = x.recalled(_PURPOSE) if isinstance(x, Array) else None
    return form


def unpack_all(operands: Sequence[Operand]) -> tuple[Array, list[Operand]] | None:
    """The mask and the unpacked operands, if each that has axes is packed by that mask."""
    forms = [unpacked(x) for x in operands if x.dims]
    first = forms[0] if forms else None
    if first is None or any(form is None or form.mask is not first.mask for form in forms):
        return None
    values = (form.values for form in forms if form is not None)
    return first.mask, [next(values) if x.dims else x for x in operands]
