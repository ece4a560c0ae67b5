"""`x[mask]` as a predicated value.

Beside the packed elements, such an array carries the same values in their original places. An
elementwise operation computes both forms. A reduction, or a store under an equal mask, reads only
the second; then nothing reads the first, and the core drops it along with the loop that packs it.

What the mask leaves out is computed too, and then discarded by a select. No operation of the core
traps, and a zero cotangent stays zero against a NaN, so nothing comes of that.

Masks are equal if they have one *formula*, as in value numbering: `a[a > 0] = f(a[a > 0])` has two
arrays of bools, and one mask.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from pyad.library.base.operands import Operand, copied
from pyad.tracing.arrays import Array
from pyad.tracing.views import Extent

_UNPACKED, _FORMULA = "unpacked", "formula"
_MOST_TERMS = 64


class Formula(NamedTuple):
    """How an array's contents were computed. Arrays with equal keys have equal contents."""

    key: Hashable
    terms: int
    snapshots: dict[Hashable, Array]
    """Of the masks whose formulas begin with the same array, by key. A write to it drops them."""


def _formula(x: Array) -> Formula:
    return x.remembered(_FORMULA, lambda: Formula(object(), 1, {}))


def note_formula(outcome: Array, operation: Hashable, operands: Sequence[Operand]) -> None:
    """Note that the new array `outcome` is an elementwise `operation` on `operands`."""
    formulas = [_formula(x) for x in operands if isinstance(x, Array)]
    if (terms := 1 + sum([formula.terms for formula in formulas])) <= _MOST_TERMS:
        keys = iter(formulas)
        key = operation, *[next(keys).key if isinstance(x, Array) else x.expr for x in operands]
        outcome.remembered(_FORMULA, lambda: Formula(key, terms, formulas[0].snapshots))


def snapshot(mask: Array) -> Array:
    """A copy of `mask` that is never written, and is the same object for equal masks."""
    key, _, snapshots = _formula(mask)
    if key not in snapshots:
        snapshots[key] = copied(mask)
    return snapshots[key]


class Unpacked(NamedTuple):
    """The packed array is `values[..., mask, :, :]`, with so many `trailing` axes after the mask.

    The mask is a snapshot, and `values` is never written either.
    """

    mask: Array
    values: Array
    trailing: int

    @property
    def first_axis(self) -> int:
        """Where the mask begins in `values`, which is the packed axis of the packed array."""
        return len(self.values.dims) - self.trailing - len(self.mask.dims)


def attach(packed: Any, form: Unpacked | None) -> None:
    if form is not None:
        packed.remembered(_UNPACKED, lambda: form)


def unpacked(x: Operand) -> Unpacked | None:
    form: Unpacked | None = x.recalled(_UNPACKED) if isinstance(x, Array) else None
    return form


def unpack_for(mask: Array, trailing: int, x: Operand) -> Operand | None:
    """What stands for `x` beside arrays that `mask` has packed, once those are unpacked."""
    if (form := unpacked(x)) is not None:
        return form.values if form.mask is mask and form.trailing == trailing else None
    before_trailing = x.dims[: max(len(x.dims) - trailing, 0)]
    return x if before_trailing in ((), (1,)) and Extent not in map(type, x.dims) else None


def predicated(function: Callable[..., Any], operands: Sequence[Operand]) -> Unpacked | None:
    """The other form of an elementwise `function` of `operands`, if one mask has packed them."""
    first = next(filter(None, map(unpacked, operands)), None)
    if first is None:
        return None
    values = [unpack_for(first.mask, first.trailing, x) for x in operands]
    if any(x is None for x in values):
        return None
    return first._replace(values=function(*values))
