"""Refuse differentiated data that leaves the program as text or in a file, and is read back.

It would come back as a constant, whose derivative is zero.
"""

from __future__ import annotations

import decimal
import fractions
import io
import os
import re
import types
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad._core import Buffer
from pyad.record.foreign.text import Text
from pyad.support.pytree import leaves
from pyad.tracing import Tracer

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_FRACTIONAL = re.compile(r"\d\.|\.\d|\de[-+]?\d", re.IGNORECASE)
_INEXACT = (float, complex, np.inexact, decimal.Decimal, fractions.Fraction)


class TextTaint:
    """A taint analysis: which buffers' contents each holder may have been given.

    A *holder* is a path, or the id of an external object such as a stream.
    """

    def __init__(self, context: RecordingContext) -> None:
        self._context = context
        self._held: defaultdict[Hashable, set[Buffer]] = defaultdict(set)
        self._behind: dict[int, set[Hashable]] = {}
        """For an object that an effect has made, such as an open file, the holders it leads to."""

    def given(
        self,
        data: Sequence[Buffer],
        function: object,
        args: Sequence[object],
        kwargs: dict[str, Any],
    ) -> set[Hashable]:
        """Note that an effect is given `data`, in these real arguments. Gives their holders."""
        owner = getattr(function, "__self__", None)
        paths = [owner, *args[:1], kwargs.get("file"), kwargs.get("fname")]
        holders: set[Hashable] = set()
        for thing in (owner, *args, *kwargs.values()):
            if thing in self._context.external and not isinstance(thing, types.ModuleType | type):
                holders |= {id(thing), *self._behind.get(id(thing), ())}
                paths += [getattr(thing, "name", None)] if isinstance(thing, io.IOBase) else []
        holders.update(_spelling(path) for path in paths if isinstance(path, str | os.PathLike))
        for holder in holders:
            self._held[holder].update(data)
        return holders

    def taken(self, result: object, holders: Iterable[Hashable], data: Sequence[Buffer]) -> None:
        """Look at the result of an effect that was given `data`, and has those holders."""
        held = set(data).union(*(self._held.get(holder, ()) for holder in holders))
        if _has_floats(result):
            self._refuse_if_active(held, "a file, a stream or text")
        elif _texts_in(result):
            self._context.trace.in_text.update(held)
        elif not isinstance(result, types.NoneType | int):
            self._behind[id(result)] = set(holders)
            self._context.trace.in_text.update(() if isinstance(result, io.IOBase) else data)

    def parsed(self, result: object, arguments: object) -> Any:
        """`result`, unless it has floats that may come from text that differentiated data made."""
        in_text = self._context.trace.in_text
        if in_text and _has_floats(result):
            if any(_FRACTIONAL.search(text) for text in _texts_in(arguments)):
                self._refuse_if_active(in_text, "text")
        return result

    def _refuse_if_active(self, buffers: set[Buffer], medium: str) -> None:
        if self._context.trace.activity.reaches(buffers):
            raise self._context.refusal(
                f"pyad can't follow differentiated data through {medium} and back.",
                "Keep the numbers themselves, or pass them through pyad.stop_gradient first.",
            )


def _spelling(path: str | os.PathLike[str]) -> str:
    """One for each file. `np.save` adds a suffix to a name that has none."""
    return os.path.abspath(os.fsdecode(path)).removesuffix(".npy").removesuffix(".npz")


def _has_floats(value: object) -> bool:
    return any(
        leaf.dtype.kind in "fc"
        if isinstance(leaf, np.ndarray | Tracer)
        else isinstance(leaf, _INEXACT)
        for leaf in leaves(value)
    )


def _texts_in(value: object) -> list[str]:
    return [
        str(leaf)
        for leaf in leaves(value)
        if isinstance(leaf, str | bytes | Text)
        or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "SU")
    ]
