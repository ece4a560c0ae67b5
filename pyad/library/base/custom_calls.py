"""Calls in the program: to Python, or to tracer code that has derivative rules of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad._core import Function
from pyad.library.base.operands import as_static
from pyad.tracing.arrays import Array, allocate
from pyad.tracing.elements import BOOL, DType, real
from pyad.tracing.subfunctions import Spec, buffer_of, spec_of, traced_function, transposed
from pyad.tracing.trace import current

Buffers = list[npt.NDArray[Any]]
Rule = Callable[..., Any]
Fails = tuple[type[Exception] | None, str]
"""An error and its message. With no error type, a failure calls for another recording."""

FLAG: Spec = ((), BOOL)


class Failure(Exception):
    """Raised by a routine's function for inputs that the recording doesn't cover."""


def emit_call(
    name: str, target: Any, inputs: Sequence[Any], outputs: Sequence[Spec], **options: Any
) -> list[Array]:
    """`Builder.call`, on arrays. With no rule among the `options`, it has no derivative."""
    given = [buffer_of(as_static(x)) for x in inputs]
    made = [allocate(shape, dtype, name=name) for shape, dtype in outputs]
    options = options or {"observer": True}
    current().call(name, target, given, [x.storage.buffer for x in made], **options)
    return made


def _checked(made: list[Array], fails: Fails | None) -> list[Array]:
    """The outputs, without the flag that ends them if the call may fail."""
    if fails is None:
        return made
    (error, message), succeeded = fails, real(made[-1].element(()))
    if error is None:
        current().check(succeeded, message)
    else:
        current().require(succeeded, error, message)
    return made[:-1]


def _floats(specs: Sequence[Spec]) -> list[Spec]:
    return [spec for spec in specs if spec[1].kind in "fc"]


def _dtypes(specs: Sequence[Spec]) -> list[DType]:
    return [dtype for _, dtype in specs]


def with_rules(
    name: str,
    body: Callable[..., Any],
    inputs: Sequence[Any],
    pushforward: Rule,
    pullback: Rule | None = None,
    fails: Fails | None = None,
) -> list[Array]:
    """`body(*inputs)`, differentiated by rules. All are tracer code, so any order works.

    The core holds the rules, so one that closes over a tracer keeps the recording alive for good.

    Parameters
    ----------
    pushforward
        `pushforward(*inputs, *outputs, *tangents of float inputs)` gives those of float outputs.
    pullback
        `pullback(*inputs, *outputs, *cotangents of float outputs)` gives those of float inputs. A
        cotangent is `None` where it is known to be zero. The default transposes the pushforward,
        which must then be linear in its tangents operation by operation.
    fails
        If given, `body` gives one more result: a bool, whether it succeeded.
    """
    given = [as_static(x) for x in inputs]
    ins = list(map(spec_of, given))
    function, outs = traced_function(name, ins, body)
    known, shown = len(ins) + len(outs), len(ins) + len(outs) - bool(fails)

    def forward(*values: Array) -> Any:
        return pushforward(*values[:shown], *values[known:])

    def backward(is_seeded: Sequence[bool], *values: Array) -> Any:
        seeds = [x if has else None for x, has in zip(values[known:], is_seeded, strict=True)]
        if pullback is not None:
            return pullback(*values[:shown], *seeds)
        like = [x for x in values[: len(ins)] if x.dtype.kind in "fc"]
        return transposed(pushforward, values[:shown], like, seeds)

    rules = _rules(ins, outs, forward, backward)
    return _checked(emit_call(name, function, given, outs, **rules), fails)


def _rules(
    ins: list[Spec], outs: list[Spec], forward: Rule | None, backward: Rule | None
) -> dict[str, Any]:
    """The core's lazy builders, for those rules that there are."""

    # The search for a plan that fits in memory differentiates many times.
    @cache
    def pushforward() -> Function:
        assert forward is not None
        return traced_function(
            "tangent", ins + outs + _floats(ins), forward, _dtypes(_floats(outs))
        )[0]

    @cache
    def pullback(*is_seeded: bool) -> Function:
        assert backward is not None
        rule = partial(backward, is_seeded)
        return traced_function(
            "cotangent", ins + outs + _floats(outs), rule, _dtypes(_floats(ins))
        )[0]

    builders: dict[str, Any] = {}
    if forward is not None:
        builders["pushforward"] = lambda is_varied, is_seeded: pushforward()
    if backward is not None:
        builders["pullback"] = lambda is_varied, is_seeded: pullback(*is_seeded)
    return builders


# Calls to Python


def _typed(buffers: Buffers, dtypes: Sequence[DType]) -> Buffers:
    """The core's buffers as arrays of `dtypes`, which undoes `real_form`."""
    return [
        buffer.view(dtype)[..., 0] if dtype.kind == "c" else buffer
        for buffer, dtype in zip(buffers, dtypes, strict=True)
    ]


def _on_buffers(
    function: Callable[..., Any], ins: Sequence[Spec], outs: Sequence[Spec]
) -> Callable[[Buffers, Buffers], None]:
    takes, gives = _dtypes(ins), _dtypes(outs)

    def run(arguments: Buffers, results: Buffers) -> None:
        with np.errstate(all="ignore"):
            found = function(*_typed(arguments, takes))
        values = found if isinstance(found, tuple) else (found,)
        for output, value in zip(_typed(results, gives), values, strict=True):
            output[...] = value if output.dtype.kind == "c" else np.real(value)

    return run


def attempting(
    function: Callable[..., Any], outputs: Sequence[Spec], caught: type[Exception]
) -> Callable[..., tuple[Any, ...]]:
    """`function`, with one more result: whether it succeeded. If not, its floats are NaN."""

    def attempt(*values: Any) -> tuple[Any, ...]:
        try:
            found = function(*values)
        except caught:
            return *(np.nan if dtype.kind in "fc" else 0 for _, dtype in outputs), False
        return *(found if isinstance(found, tuple) else (found,)), True

    return attempt


def routine(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    outputs: Sequence[Spec],
    *,
    pullback: Rule | None = None,
    pushforward: Rule | None = None,
    fails: Fails | None = None,
) -> list[Array]:
    """Emit a call to a pure `function` of plain arrays, which gives an array or a tuple of them.

    Parameters
    ----------
    pullback
        `pullback(*inputs, *cotangents of float outputs)` gives those of the float inputs.
    pushforward
        `pushforward(*inputs, *tangents of float inputs)` gives those of the float outputs.
        Both work on plain arrays, and so have no derivative. With neither, nor has `function`.
    fails
        The error that `function` may raise. It becomes a check, so that the user's `try` sees it.
    """
    given = [as_static(x) for x in inputs]
    ins, outs = list(map(spec_of, given)), [*outputs, FLAG] if fails else list(outputs)
    known = len(ins) + len(outs)

    def call_rule(kind: str, rule: Rule, values: Sequence[Array], gives: list[Spec]) -> Any:
        run = _on_buffers(rule, list(map(spec_of, values)), gives)
        return emit_call(f"the {kind} of {name}", run, values, gives, observer=False)

    def backward(_: Sequence[bool], *values: Array) -> Any:
        assert pullback is not None
        return call_rule("pullback", pullback, values[: len(ins)] + values[known:], _floats(ins))

    def after_success(succeeded: Any, *values: Any) -> Any:
        assert pushforward is not None
        return pushforward(*values) if succeeded else (0,) * len(_floats(outs))

    def forward(*values: Array) -> Any:
        # A pushforward runs ahead of the check on its call.
        taken = (
            as_static(values[known - 1] if fails else True),
            *values[: len(ins)],
            *values[known:],
        )
        return call_rule("pushforward", after_success, taken, _floats(outs))

    run = attempting(function, outputs, fails[0] or Exception) if fails else function
    rules = _rules(ins, outs, pushforward and forward, pullback and backward)
    return _checked(emit_call(name, _on_buffers(run, ins, outs), given, outs, **rules), fails)
