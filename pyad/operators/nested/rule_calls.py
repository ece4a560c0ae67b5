"""A call of a function that has a rule, as one call back into Python. `rule_runs` runs it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.errors import PyadError, UnsupportedError
from pyad.library.base.custom_calls import routine, without_derivative
from pyad.library.base.operands import as_static
from pyad.operators.nested.closures import Closures
from pyad.operators.nested.rule_derivatives import RuleSweep
from pyad.operators.nested.rule_runs import Input, RuleCall, Sample, is_data, layout_of
from pyad.operators.nested.sparse_leaves import SparseLayout, is_traced_sparse
from pyad.operators.nested.traced_values import example_values, exposed
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Restart
from pyad.support.convention import signature_of
from pyad.support.pytree import Path, follow, map_with_paths, spell
from pyad.support.rule_table import RULES
from pyad.tracing import Array, Cause, Scalar, evaluate, specialise
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.registry import ArrayHolder
from pyad.tracing.subfunctions import Spec, as_type, spec_of


def trace_rule(
    function: Callable[..., Any], context: RecordingContext, /, *args: object, **keywords: object
) -> Any:
    """What a recording does in place of `function(*args, **keywords)`."""
    trace = context.trace
    call = RuleCall(function, RULES[function], trace.explain("", "").rstrip())
    args, keywords = _by_position(function, args, keywords)
    if missing := [k for k in call.rules.mutates if k >= len(args)]:
        raise call.mismatch(f"mutates argument {missing[0]}, which this call doesn't have")
    tracers = _take_arguments(context, call, args, keywords)
    sample = call.sample = _sample(context, call, tracers)

    targets = [follow(args, path) for path in call.mutated]
    arrays = [np.asarray(follow(sample.value, path)) for path in sample.results]
    outputs: list[Spec] = [(x.shape, x.dtype) for x in arrays + example_values(targets)]
    pullback, pushforward = _sweeps(call, list(map(spec_of, tracers)), outputs, context.order)
    made = routine(
        call.name,
        call.run,
        tracers,
        outputs,
        pullback=pullback,
        pushforward=pushforward,
        fails=(None, f"the shapes that the rule for `{call.name}` gives"),
    )
    for target, contents in zip(targets, made[len(arrays) :], strict=True):
        target[...] = contents
    results = dict(zip(sample.results, made, strict=False))
    for path in sample.views:
        results[path].storage.protection = "has a rule whose value is a view of its argument"

    def traced(path: Path, leaf: Any) -> Any:
        if path in sample.same_as:
            return follow(args, sample.same_as[path])
        if path in sample.matrices:
            return sample.matrices[path].make(results[path])
        return as_type(results[path], type(leaf)) if path in results else leaf

    return map_with_paths(sample.value, traced)


def _sweeps(
    call: RuleCall, inputs: list[Spec], outputs: list[Spec], order: int
) -> tuple[RuleSweep | None, RuleSweep | None]:
    """The pullback and the pushforward. A second derivative needs both, and follows the rule."""
    ins, outs = ([spec for spec in specs if spec[1].kind in "fc"] for specs in (inputs, outputs))
    pullback = RuleSweep(call, call.pull_back, ins, is_plain=True)
    pushforward = RuleSweep(call, call.push_forward, outs, is_plain=True)
    if call.rules.forward is None:
        return pullback, pullback.transposed(outs) if order > 1 else None
    if call.rules.reverse is None:
        return pushforward.transposed(ins) if order > 1 else None, pushforward
    return pullback, pushforward


def _take_arguments(
    context: RecordingContext, call: RuleCall, args: tuple[Any, ...], keywords: dict[str, Any]
) -> list[Any]:
    """Fill in how `call` makes its arguments, and give the tracers that are its inputs."""
    tracers: list[Any] = []

    def add(tracer: Any) -> int:
        is_fortran = isinstance(tracer, Array) and as_static(tracer).layout.is_contiguous(
            tracer.itemsize, fortran=True
        )
        call.inputs.append(Input(tracer.pytype, "F" if is_fortran else "C"))
        tracers.append(tracer)
        return len(tracers) - 1

    def add_hidden(tracer: Any) -> int:
        k = add(tracer)
        if tracer.dtype.kind in "fc":
            tracers[k] = without_derivative(f"{call.name}'s keywords and callables", tracer)
        return k

    closures = Closures(context, add_hidden, call.name)

    def take(path: Path, leaf: Any) -> Any:
        if is_traced_sparse(leaf):
            layout, values = SparseLayout.of(leaf), leaf.values
            call.signature.append((path, layout.key, values.dtype))
            if is_ever_active(values):
                k = call.data[path] = add(values)
                call.inputs[k] = call.matrices[path] = layout
                return None
        elif isinstance(leaf, Array | Scalar) or is_data(leaf):
            call.signature.append((path, layout_of(example_values(leaf))))
        else:
            call.signature.append((path, leaf if type(leaf) is str else None))
        if not isinstance(leaf, Array | Scalar):
            return closures.template(leaf)
        call.data[path] = add(leaf)
        return None

    call.skeleton = map_with_paths(
        tuple(a if callable(a) else exposed(context, a) for a in args), take, is_leaf=_is_opaque
    )
    call.keywords = closures.template(keywords)
    closures.require_unchanged(call.function, call.rules.reverse, call.rules.forward)
    arrays = {path: tracers[k] for path, k in call.data.items() if isinstance(tracers[k], Array)}
    dense = [path for path in arrays if path not in call.matrices]
    call.mutated = [path for k in call.rules.mutates for path in dense if path[0].key == k]
    for path in call.mutated:
        for other in arrays.keys() - {path}:
            if _overlap(arrays[path], arrays[other]):
                raise context.refusal(
                    f"`{call.name}` has a rule and writes to `{spell('args', path)}`, which shares "
                    f"memory with `{spell('args', other)}`.",
                    "Pass a copy of the one that it only reads.",
                )
    return tracers


def _is_opaque(value: object) -> bool:
    """Whether a rule gets `value` whole, with no derivative."""
    return callable(value) or isinstance(value, ArrayHolder)


def _sample(context: RecordingContext, call: RuleCall, tracers: list[Any]) -> Sample:
    """Run the rule on real values, which are the only ones that are safe to give it.

    A loop's body has none. There the demand for them unrolls the loop as far as this call, whose
    sample is then noted, and the recording starts again. A detached function is rehearsed instead.
    """
    samples = context.speculation.samples
    key = context.place, call.rules, tuple(call.signature)
    if context.trace.depth:
        if (known := samples.setdefault(key, None)) is not None:
            return known
    values = [evaluate(x, Cause.RULE_SAMPLE) for x in tracers]
    try:
        with context.untraced():
            sample = call.learn(values)
    except PyadError:
        raise
    except Exception:
        for tracer in tracers:  # The error belongs to these values.
            specialise(tracer, f"the rule for `{call.name}` raised an error")
        raise
    was_demanded = key in samples and samples[key] is None
    samples[key] = sample
    if was_demanded and not context.trace.depth:
        context.interrupt(Restart())
    return sample


def _overlap(a: Array, b: Array) -> bool:
    """Whether two arrays are known to share elements. Rows that move with a loop are not."""
    if a.storage is not b.storage:
        return False
    try:
        return a.identity == b.identity or np.shares_memory(a, b)
    except UnsupportedError:
        return False


def _by_position(
    function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not keywords:
        return args, keywords
    try:
        signature = signature_of(function)
    except (TypeError, ValueError):
        return args, keywords
    bound = signature.bind(*args, **keywords)
    return bound.args, bound.kwargs
