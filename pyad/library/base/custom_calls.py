"""Calls in the program: to Python, or to tracer code that has derivative rules of its own."""

from __future__ import annotations

import abc
import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt

from pyad._core import Function
from pyad.library.base.operands import as_static
from pyad.tracing.arrays import Array, allocate
from pyad.tracing.elements import BOOL, DType, real
from pyad.tracing.routine_memory import note_work
from pyad.tracing.subfunctions import Spec, buffer_of, spec_of, traced_function, transposed
from pyad.tracing.trace import current

Buffers = list[npt.NDArray[Any]]
Rule = Callable[..., Any]
Fails = tuple[type[Exception] | None, str]
"""An error and its message. With no error type, a failure calls for another recording."""

FLAG: Spec = ((), BOOL)


class Failure(Exception):
    """Raised by a routine's function for inputs that the recording doesn't cover."""


class DifferentiableRule(abc.ABC):
    """A rule on plain arrays that has derivatives of its own, which are called as a routine's are.

    They are told the specs that it `takes`, and the positions among those that vary.
    """

    @abc.abstractmethod
    def __call__(self, *values: Any) -> Any: ...

    @abc.abstractmethod
    def pullback(self, takes: Sequence[Spec], wrt: Sequence[int]) -> DifferentiableRule: ...

    @abc.abstractmethod
    def pushforward(self, takes: Sequence[Spec], wrt: Sequence[int]) -> DifferentiableRule: ...


def emit_call(
    name: str,
    target: Any,
    inputs: Sequence[Any],
    outputs: Sequence[Spec],
    exported_as: Rule | None = None,
    **options: Any,
) -> list[Array]:
    """`Builder.call`, on arrays. With no rule among the `options`, it has no derivative.

    `exported_as(*inputs)` is tracer code that stands for `target` in an exported library.
    """
    arrays = [as_static(x) for x in inputs]
    given = list(map(buffer_of, arrays))
    made = [allocate(shape, dtype, name=name) for shape, dtype in outputs]
    options = options or {"observer": True}
    if exported_as is not None:
        takes, gives = list(map(spec_of, arrays)), _dtypes(outputs)
        options["replacement"] = lambda: traced_function(name, takes, exported_as, gives)[0]
    current().call(name, target, given, [x.storage.buffer for x in made], **options)
    return made


def without_derivative(name: str, value: Any, *sources: Any) -> Array:
    """A copy of `value`, whose derivative is refused if it or one of its `sources` has any."""
    given = [as_static(x) for x in (value, *sources)]
    copy, gives = traced_function(name, list(map(spec_of, given)), lambda x, *_: x)
    return emit_call(name, copy, given, gives, observer=False)[0]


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
    name: str, function: Callable[..., Any], ins: Sequence[Spec], outs: Sequence[Spec]
) -> Callable[[Buffers, Buffers], None]:
    # Its results, which are then copied, and a guess: one temporary like each input.
    note_work(name, sum(math.prod(shape) * dtype.itemsize for shape, dtype in (*ins, *outs)))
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
    exported_as: Rule | None = None,
) -> list[Array]:
    """Emit a call to a pure `function` of plain arrays, which gives an array or a tuple of them.

    Parameters
    ----------
    pullback
        `pullback(*inputs, *cotangents of float outputs)` gives those of the float inputs.
    pushforward
        `pushforward(*inputs, *tangents of float inputs)` gives those of the float outputs.
        Both work on plain arrays, and so have no derivative unless they are `DifferentiableRule`s.
        With neither, `function` has none.
    fails
        The error that `function` may raise. It becomes a check, so that the user's `try` sees it.
    exported_as
        As for `emit_call`.
    """
    given = [as_static(x) for x in inputs]
    ins, outs = list(map(spec_of, given)), [*outputs, FLAG] if fails else list(outputs)
    known = len(ins) + len(outs)

    def backward(_: Sequence[bool], *values: Array) -> Any:
        assert pullback is not None
        taken = as_static(True), *values[: len(ins)], *values[known:]
        return _call_rule(f"the pullback of {name}", pullback, taken, _floats(ins))

    def forward(*values: Array) -> Any:
        assert pushforward is not None
        # A pushforward runs ahead of the check on its call.
        taken = (
            as_static(values[known - 1] if fails else True),
            *values[: len(ins)],
            *values[known:],
        )
        return _call_rule(f"the pushforward of {name}", pushforward, taken, _floats(outs))

    run = attempting(function, outputs, fails[0] or Exception) if fails else function
    rules = _rules(ins, outs, pushforward and forward, pullback and backward)
    target = _on_buffers(name, run, ins, outs)
    return _checked(emit_call(name, target, given, outs, exported_as, **rules), fails)


def _call_rule(name: str, rule: Rule, operands: Sequence[Array], gives: list[Spec]) -> list[Array]:
    """`rule(*operands[1:])`, or zeros unless the first operand is true."""
    ins = list(map(spec_of, operands))
    takes, floats = ins[1:], [k for k, x in enumerate(operands[1:]) if x.dtype.kind in "fc"]

    def run(is_wanted: Any, *values: Any) -> Any:
        return rule(*values) if is_wanted else (0,) * len(gives)

    def builder(kind: str, directions: list[Spec], results: list[Spec]) -> Rule:
        @cache
        def build(*wrt: int) -> Function:
            def body(*values: Array) -> Any:
                taken = values[: len(ins)] + values[len(ins) + len(gives) :]
                derived = getattr(rule, kind)(takes, wrt)
                return _call_rule(f"the {kind} of {name}", derived, taken, results)

            return traced_function(kind, ins + gives + directions, body)[0]

        return lambda is_varied, _: build(*itertools.compress(floats, is_varied))

    options: dict[str, Any] = {"observer": False}
    if isinstance(rule, DifferentiableRule):
        options["pullback"] = builder("pullback", gives, _floats(ins))
        options["pushforward"] = builder("pushforward", _floats(ins), gives)
    return emit_call(name, _on_buffers(name, run, ins, gives), operands, gives, **options)
