"""A user's function as a value: an IR function whose inputs include all that it closed over.

    f, data = outline(lambda u: u**3 - source, u)  # `data` holds `source`
    (value,) = f(u, *data)

An `Outlined` holds no tracer. So a derivative rule may keep one, and call it on its own operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyad import _core
from pyad.library.base.operands import as_static
from pyad.tracing.arrays import Array
from pyad.tracing.subfunctions import Spec, array_in, buffer_of, inlined, spec_of, traced_function
from pyad.tracing.trace import current


@dataclass(frozen=True, eq=False)
class Outlined:
    """A function from arrays to arrays. Calling it emits its statements."""

    function: _core.Function
    inputs: Sequence[Spec]
    outputs: Sequence[Spec]
    compiles: bool
    """Whether the backend allows machine code for it, if it runs as a program of its own."""

    def __call__(self, *arrays: Any) -> list[Array]:
        pairs = zip(arrays, self.inputs, strict=True)
        given = [buffer_of(as_static(x, dtype)) for x, (_, dtype) in pairs]
        found = inlined(self.function, given)[len(self.function.results) - len(self.outputs) :]
        return [array_in(b, *spec) for b, spec in zip(found, self.outputs, strict=True)]

    def composed(self, body: Callable[..., Any], inputs: Sequence[Spec] | None = None) -> Outlined:
        """The function of tracer code that calls this one. By default it has the same inputs."""
        inputs = self.inputs if inputs is None else inputs
        function, outputs = traced_function("outlined", inputs, body)
        return Outlined(function, inputs, outputs, self.compiles)

    def pushforward(self, wrt: Sequence[int]) -> Outlined:
        """From the inputs and a tangent for each in `wrt`, to the tangents of the outputs."""
        function = self.function.tangent(wrt, range(len(self.outputs)))
        return self._derivative(function, [self.inputs[k] for k in wrt], self.outputs)

    def pullback(self, wrt: Sequence[int]) -> Outlined:
        """From the inputs and a cotangent for each output, to the cotangents of those in `wrt`."""
        function = self.function.adjoint(wrt, range(len(self.outputs)))
        return self._derivative(function, self.outputs, [self.inputs[k] for k in wrt])

    @cached_property
    def has_pushforward(self) -> bool:
        """False if its first input reaches a rule that serves the reverse mode alone."""
        try:
            self.function.tangent([0], range(len(self.outputs)))
        except _core.NoDerivativeError:
            return False
        return True

    def _derivative(
        self, function: _core.Function, directions: Sequence[Spec], outputs: Sequence[Spec]
    ) -> Outlined:
        whole = Outlined(function, [*self.inputs, *directions], outputs, self.compiles)
        return whole.composed(whole)  # which has one entry, and no other results


def followed(f: Callable[..., Any]) -> Callable[..., Any]:
    """What library code calls in place of the user's callable `f`."""
    return current().callees.follow(f)


def applied(f: Callable[..., Any], args: Sequence[object]) -> Callable[[Any], Any]:
    """The user's `f` as a function of its first argument alone."""
    return lambda x: followed(f)(x, *args)


def outline(f: Callable[..., Any], *like: Any) -> tuple[Outlined, list[Array]]:
    """Trace `f` once, on arrays of the shapes and dtypes of `like`. It gives one or a tuple.

    Returns the function, and the *data*: the traced values that `f` closes over, which are its
    further inputs, or what it computes from those alone.
    They are not copies, so use them before the user's code goes on. What `f` writes
    or stores outside itself is dropped.
    """
    callees, args = current().callees, list(map(as_static, like))
    function, outputs, free = callees.outline(f, args)
    data = [array_in(b, b.shape, np.dtype(b.dtype), b.name) for b in free]
    return Outlined(function, list(map(spec_of, args + data)), outputs, callees.compiles), data
