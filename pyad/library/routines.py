"""Operations that run as calls to NumPy or SciPy, with their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad import _core
from pyad.library.operands import copied, fixed
from pyad.tracing.arrays import Array, allocate
from pyad.tracing.elements import BOOL, DType, real
from pyad.tracing.trace import current

Spec = tuple[Sequence[int], DType]
Buffers = list[npt.NDArray[Any]]


class Failure(Exception):
    """Raised by a routine's function for inputs that the recording doesn't cover."""


def _typed(buffers: Buffers, dtypes: Sequence[DType]) -> Buffers:
    """The core's buffers as arrays of `dtypes`, which undoes `real_form`."""
    return [
        buffer.view(dtype)[..., 0] if dtype.kind == "c" else buffer
        for buffer, dtype in zip(buffers, dtypes, strict=True)
    ]


def _fill(outputs: Buffers, values: Any) -> None:
    for output, value in zip(
        outputs, values if isinstance(values, tuple) else (values,), strict=True
    ):
        output[...] = value if output.dtype.kind == "c" else np.real(value)


def _floating(dtypes: Sequence[DType]) -> list[DType]:
    return [dtype for dtype in dtypes if dtype.kind in "fc"]


def floats(buffers: list[_core.Buffer]) -> list[_core.Buffer]:
    return [buffer for buffer in buffers if buffer.dtype.startswith("float")]


def _calling(
    name: str, callback: Any, *groups: list[_core.Buffer]
) -> Callable[..., _core.Function]:
    """A rule that is one call to Python, given its inputs, outputs, derivatives and results."""

    def build(*_: Any) -> _core.Function:
        builder = _core.Builder(name)
        inputs, _, derivatives = (
            [builder.input(x.name, x.dtype, x.shape) for x in group] for group in groups[:3]
        )
        results = [builder.result(x.name, x.dtype, x.shape) for x in groups[3]]
        builder.call(f"the rule of {name}", callback, inputs + derivatives, results)
        return builder.finish()

    return build


def routine(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    outputs: Sequence[Spec],
    *,
    pullback: Callable[..., Any] | None = None,
    pushforward: Callable[..., Any] | None = None,
    fails: tuple[type[Exception] | None, str] | None = None,
) -> list[Array]:
    """Emit a call to a pure `function` of arrays, which gives an array or a tuple of them.

    Parameters
    ----------
    pullback
        `pullback(*inputs, *cotangents of float outputs)` gives those of the float inputs.
    pushforward
        `pushforward(*inputs, *tangents of float inputs)` gives those of the float outputs.
        With neither rule, the outputs carry no derivative.
    fails
        The error that `function` may raise, and its message. It becomes a check, so that the
        user's `try` sees it. With no error type, any failure calls for another recording.
    """
    trace = current()
    given = [copied(fixed(x), order="C") for x in inputs]
    made = [allocate(shape, dtype, name=name) for shape, dtype in outputs]
    succeeded = [allocate((), BOOL, name="succeeded")] if fails else []
    ins, outs = [x.dtype for x in given], [x.dtype for x in made]
    caught = (fails[0] or Exception) if fails else ()

    def attempt(arguments: Buffers, results: Buffers) -> bool:
        """Fill the outputs, and the flag that follows them if there is one."""
        try:
            with np.errstate(all="ignore"):
                _fill(_typed(results[: len(outs)], outs), function(*_typed(arguments, ins)))
            worked = True
        except caught:
            worked = False
        if fails:
            results[len(outs)][...] = worked
        return worked

    def backward(arguments: Buffers, results: Buffers) -> None:
        assert pullback is not None
        with np.errstate(all="ignore"):
            _fill(
                _typed(results, _floating(ins)), pullback(*_typed(arguments, ins + _floating(outs)))
            )

    def forward(arguments: Buffers, results: Buffers) -> None:
        assert pushforward is not None
        if attempt(arguments[: len(ins)], results):
            with np.errstate(all="ignore"):
                tangents = pushforward(*_typed(arguments, ins + _floating(ins)))
            _fill(_typed(results[len(made + succeeded) :], _floating(outs)), tangents)

    sources = [x.storage.buffer for x in given]
    targets = [x.storage.buffer for x in made + succeeded]
    trace.call(
        name,
        attempt,
        sources,
        targets,
        observer=pullback is None and pushforward is None,
        pullback=pullback
        and _calling(name, backward, sources, targets, floats(targets), floats(sources)),
        pushforward=pushforward
        and _calling(name, forward, sources, targets, floats(sources), targets + floats(targets)),
    )
    if fails:
        error, message = fails
        if error is None:
            trace.check(real(succeeded[0].element(())), message)
        else:
            trace.require(real(succeeded[0].element(())), error, message)
    return made


def linear_routine(
    name: str,
    transform: Callable[[Any], Any],
    transposed: Callable[[Any], Any],
    x: Array,
    output: Spec,
) -> Array:
    """A `routine` for a linear map, given with its conjugate transpose."""
    return routine(
        name,
        transform,
        [x],
        [output],
        pullback=lambda _, cotangent: transposed(cotangent),
        pushforward=lambda _, tangent: transform(tangent),
    )[0]
