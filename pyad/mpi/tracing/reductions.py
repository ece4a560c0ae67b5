"""`reduce` and `allreduce` of numbers and arrays: Python's own operation, in mpi4py's order.

The ranks' values may differ in type and shape, so each travels with its *form*. A receiver assumes
the form that it last saw there, or else that of its own value, and records again if it is wrong.
"""

import ast
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from pyad.library.base.operands import shape_of
from pyad.mpi.tracing.collectives import family, note_shared, ufunc_of
from pyad.mpi.tracing.messages import Data, Endpoint
from pyad.mpi.transport.call_scope import COLLECTIVE, SPREAD
from pyad.record.python.operators import condition
from pyad.tracing import Array, Scalar, concrete
from pyad.tracing.concretisation import fixed_shape
from pyad.tracing.scalars import DTYPES, PYTHON_DTYPES

_INT_LIMIT = 2**62
_OPERATORS = {
    np.add: "add", np.multiply: "mul", np.bitwise_and: "and", np.bitwise_or: "or",
    np.bitwise_xor: "xor",
}  # fmt: skip
_EXTREMA: dict[Any, Any] = {np.maximum: max, np.minimum: min}


class _Form(NamedTuple):
    """The type and shape of a value. An int that no array can hold is here itself."""

    kind: Literal["array", "numpy", "python"]
    dtype: str
    shape: tuple[int, ...]
    huge: int | None

    def encode(self) -> bytes:
        return repr(tuple(self)).encode()

    @classmethod
    def decode(cls, text: bytes) -> "_Form":
        return cls(*ast.literal_eval(text.decode()))


def is_numeric(value: object, op: object) -> bool:
    """Whether the functions here can do `op` on `value`."""
    is_data = type(value) in DTYPES or isinstance(value, Scalar | Array | np.ndarray)
    return is_data and ufunc_of(op) is not None


def reduce(endpoint: Endpoint, value: object, op: object, root: int) -> Any:
    """The combination of all ranks' values at `root`, and None elsewhere."""
    total = _reduce(endpoint, value, ufunc_of(op))
    if endpoint.rank == 0 != root:
        _send(endpoint, *_packed(endpoint, total), root, COLLECTIVE)
    if endpoint.rank != root:
        return None
    return _unpacked(
        *(_receive(endpoint, value, 0, COLLECTIVE) if root else _packed(endpoint, total))
    )


def allreduce(endpoint: Endpoint, value: object, op: object) -> Any:
    """The combination of all ranks' values, bit for bit the same on each."""
    total = _reduce(endpoint, value, ufunc_of(op))
    parent, children = family(endpoint, 0)
    form, data = (
        _packed(endpoint, total) if parent is None else _receive(endpoint, value, parent, SPREAD)
    )
    for child in reversed(children):
        _send(endpoint, form, data, child, SPREAD)
    note_shared(endpoint, data, is_combined=True)
    return _unpacked(form, data)


def _reduce(endpoint: Endpoint, value: object, ufunc: Any) -> Any:
    """What rank 0 gives is the result."""
    parent, children = family(endpoint, 0, is_flat=ufunc in _EXTREMA)
    others = [_unpacked(*_receive(endpoint, value, child, COLLECTIVE)) for child in children]
    if others and ufunc in _EXTREMA:
        value = _extremum(endpoint, ufunc, [value, *others])
    else:
        for other in others:
            value = _combined(endpoint, ufunc, value, other)
    if parent is not None:
        _send(endpoint, *_packed(endpoint, value), parent, COLLECTIVE)
    return value


def _extremum(endpoint: Endpoint, ufunc: np.ufunc, values: list[Any]) -> Any:
    if np.ndarray in map(_kind, values):
        return ufunc.reduce(np.stack(np.broadcast_arrays(*values)))
    if any(map(_is_huge, values)):
        values = [concrete(value, "it meets a large int") for value in values]
    return endpoint.context.hooks.call(_EXTREMA[ufunc])(*values)


def _combined(endpoint: Endpoint, ufunc: np.ufunc, a: Any, b: Any) -> Any:
    context, hooks = endpoint.context, endpoint.context.hooks
    if ufunc not in _OPERATORS:
        truth = hooks.call(ufunc)(a, b)
        return truth if _kind(truth) is np.ndarray else condition(context, truth)
    operate = partial(hooks.binary, _OPERATORS[ufunc])
    if _kind(a) is int is _kind(b) and Scalar in (type(a), type(b)):
        fits = not (_is_huge(a) or _is_huge(b))
        if fits and ufunc in (np.add, np.multiply):
            is_small = abs(operate(1.0 * a, 1.0 * b)) < _INT_LIMIT
            fits = endpoint.assume(is_small, "the ranks' ints combine to one of 62 bits")
        if not fits:
            a, b = (concrete(x, "an int outgrows 62 bits") for x in (a, b))
    return operate(a, b)


def _form_of(value: Any) -> _Form:
    if (kind := _kind(value)) is np.ndarray:
        shape = shape_of(value) if isinstance(value, Array) else value.shape
        return _Form("array", value.dtype.name, shape, None)
    huge = value if _is_huge(value) else None
    return _Form("python" if kind in PYTHON_DTYPES else "numpy", DTYPES[kind].name, (), huge)


def _packed(endpoint: Endpoint, value: object) -> tuple[_Form, Any]:
    """The form, and the elements in a new array."""
    form = _form_of(value)
    data = endpoint.context.hooks.call(np.array)(0 if form.huge else value, order="C", ndmin=1)
    return form, fixed_shape(data) if isinstance(data, Array) else data


def _unpacked(form: _Form, data: Data) -> Any:
    if form.kind == "array":
        return data.reshape(form.shape).copy()
    return form.huge or (data[0].item() if form.kind == "python" else data[0])


def _send(endpoint: Endpoint, form: _Form, data: Data, dest: int, tag: int) -> None:
    endpoint.send(data, dest, tag, form.encode())


def _receive(endpoint: Endpoint, own: object, source: int, tag: int) -> tuple[_Form, Any]:
    def room(encoded: bytes) -> np.ndarray:
        form = _Form.decode(encoded)
        return np.broadcast_to(np.zeros((), form.dtype), form.shape or (1,))

    encoded, data = endpoint.receive_any(_form_of(own).encode(), room, source, tag)
    return _Form.decode(encoded), data


def _kind(value: object) -> type:
    return np.ndarray if isinstance(value, np.ndarray) else getattr(value, "pytype", type(value))


def _is_huge(value: object) -> bool:
    return type(value) is int and abs(value) >= _INT_LIMIT
