"""Tracer code as an IR function of its own: the body of a call, or one of its rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from pyad import _core
from pyad._core import Buffer, Expr, Function
from pyad.tracing.arrays import Array, Choice, allocate, compute
from pyad.tracing.elements import DType, axes, convert, literal
from pyad.tracing.scalars import Scalar
from pyad.tracing.storage import Storage
from pyad.tracing.trace import Trace, current
from pyad.tracing.views import bound_of

Spec = tuple[Sequence[int], DType]


class _Subtrace(Trace):
    """A subfunction's trace. It has no values, and leaves the checks to the one that calls it."""

    has_values = False

    def check(self, condition: Expr, cause: str, error: type[Exception] | None = None) -> None:
        pass

    def evaluator(self) -> NoReturn:
        raise _core.InternalError("a library rule asked for the value of its argument")


def spec_of(x: Array | Scalar) -> Spec:
    return [bound_of(dim) for dim in x.dims], x.dtype


def buffer_of(x: Array | Scalar, dtype: DType | None = None) -> Buffer:
    """A buffer that holds just `x`, in C order, as calls take their operands. It may be its own."""
    dtype, rank = x.dtype if dtype is None else dtype, len(x.dims)
    dense, value = allocate(x.dims, dtype), x.element(axes(rank))
    if isinstance(x, Array) and not isinstance(x, Choice) and x.dtype == dtype:
        if (x.layout, x.storage.buffer.shape) == (dense.layout, dense.storage.buffer.shape):
            return x.storage.buffer
    return dense.initialize(convert(value, dtype)).storage.buffer


def array_in(buffer: Buffer, shape: Sequence[Any], dtype: DType, name: str = "derivative") -> Array:
    """The dense traced array whose memory is `buffer`."""
    trace = current()
    return Array(Storage(trace, buffer, name, trace.depth), allocate(shape, dtype).layout, dtype)


def as_type(array: Array, pytype: type) -> Any:
    """`array` itself, or the number in it."""
    return array if pytype is np.ndarray else Scalar.fixed(array.owner, array.element(()), pytype)


def inlined(function: Function, inputs: list[Buffer]) -> list[Buffer]:
    """The results of `function`, emitted here. Each counts as depending on every input."""
    trace = current()
    results = trace.builder.inline(function, inputs)
    trace.activity.flows += [(result, inputs) for result in results]
    return results


def _next_input(spec: Spec) -> Array:
    array = allocate(*spec)
    buffer = array.storage.buffer
    array.storage.copy_from(array.owner.builder.input("operand", buffer.dtype, buffer.shape))
    return array


def _export(source: Buffer) -> None:
    trace, at = current(), axes(len(source.shape))
    result = trace.builder.result("result", source.dtype, source.shape)
    trace.assign(source.shape, _core.load(result, at), _core.load(source, at))


def traced_function(
    name: str, specs: Sequence[Spec], body: Callable[..., Any], dtypes: Sequence[Any] = ()
) -> tuple[Function, list[Spec]]:
    """`body`, which takes arrays and gives one or several, and the specs of what it gives.

    Each result is cast to its entry in `dtypes`, if it has one that is not `None`.
    """
    with _Subtrace(name) as trace:
        found = body(*map(_next_input, specs))
        results = list(found) if isinstance(found, (tuple, list)) else [found]
        wanted = dtypes or [None] * len(results)
        gives = [
            (spec_of(x)[0], x.dtype if dtype is None else dtype)
            for x, dtype in zip(results, wanted, strict=True)
        ]
        for result, (_, dtype) in zip(results, gives, strict=True):
            _export(buffer_of(result, dtype))
        return trace.builder.finish(), gives


def transposed(
    linear: Callable[..., Any],
    point: Sequence[Array],
    like: Sequence[Array],
    cotangents: Sequence[Array | None],
) -> list[Array]:
    """The conjugate transpose of `v -> linear(*point, *v)`, where `v` is arrays such as `like`.

    There is a cotangent, or `None` for zero, for each result. Only rules may use it.
    """
    specs = [spec_of(x) for x in (*point, *like)]
    dtypes = [None if cotangent is None else cotangent.dtype for cotangent in cotangents]
    function, _ = traced_function("transposed", specs, linear, dtypes)
    seeded = [k for k, cotangent in enumerate(cotangents) if cotangent is not None]
    adjoint = function.adjoint(range(len(point), len(point) + len(like)), seeded)
    zeros = [compute(x.dims, x.dtype, literal(0, x.dtype)) for x in like]
    given = [buffer_of(x) for x in (*point, *zeros, *cotangents) if x is not None]
    found = current().builder.inline(adjoint, given)
    shares = [allocate(x.dims, x.dtype) for x in like]
    for share, buffer in zip(shares, found[-len(like) :], strict=True):
        share.storage.copy_from(buffer)
    return shares
