"""A call of a function that has a rule, as one call back into Python.

Rules are pure, so the reverse sweep keeps only the call's inputs, and runs the rule again.
"""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad.call.arguments.selection import name_of
from pyad.call.arguments.signature import describe
from pyad.call.plan.trees import Nothing, Pytree, Tree, tree_of
from pyad.errors import MutationError, PreparationMismatchError, PyadError, UnsupportedError
from pyad.library.base.custom_calls import Failure, routine
from pyad.library.base.operands import as_static, copied
from pyad.operators.nested.closures import Closures
from pyad.operators.nested.traced_values import example_values, exposed
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Restart
from pyad.recording.reconstruct import Reconstructor, Template
from pyad.support.pytree import Path, Step, follow, is_float, map_with_paths, spell, walk
from pyad.support.rule_table import RULES, RuleConfig, Rules
from pyad.tracing import Array, Scalar, allocate, evaluate, specialise
from pyad.tracing.elements import is_supported
from pyad.tracing.registry import ArrayHolder
from pyad.tracing.scalars import DTYPES
from pyad.tracing.subfunctions import as_type


class _Input(NamedTuple):
    """The type and memory order in which the rule gets one traced value."""

    pytype: type
    order: Any

    def make(self, contents: np.ndarray) -> Any:
        if self.pytype is np.ndarray:
            return np.array(contents, order=self.order)
        return self.pytype(contents[()] if isinstance(contents, np.ndarray) else contents)


class _Sample(NamedTuple):
    """An example of a rule's value. Later runs must give the same shapes and dtypes."""

    value: Any
    layouts: list[tuple[Path, Any]]
    results: list[Path]
    """The leaves of `value` that are outputs of the call."""
    same_as: dict[Path, Path]
    """The leaves that are mutated arguments themselves."""
    views: set[Path]
    """The leaves that share memory with an argument."""


class _RuleCall:
    """The custom call that runs a rule in the sweeps. It holds no tracer and no context."""

    sample: _Sample

    def __init__(self, function: Callable[..., Any], rules: Rules, place: str) -> None:
        self.function, self.rules, self.place = function, rules, place
        self.name = name_of(function)
        self.inputs: list[_Input] = []
        self.data: dict[Path, int] = {}
        """The input behind each traced leaf of the arguments."""
        self.mutated: list[Path] = []
        self.skeleton: tuple[Any, ...] = ()
        """The arguments, with a template for each leaf that is not traced."""
        self.keywords: Template
        self.signature: list[Hashable] = []
        """The layouts of the arguments, whether they are traced or not."""

    def arguments(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        made = [kind.make(value) for kind, value in zip(self.inputs, values, strict=False)]
        reconstructor = Reconstructor(_no_rows, lambda k: np.asarray(made[k]), False)

        def fill(path: Path, leaf: Any) -> Any:
            return made[self.data[path]] if path in self.data else reconstructor.build(leaf)

        return map_with_paths(self.skeleton, fill), reconstructor.build(self.keywords)

    def apply(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], Any, Any]:
        """The arguments as the rule leaves them, its value and its pullback."""
        args, keywords = self.arguments(values)
        arrays = {path: follow(args, path) for path in self.data}
        if self.rules.reverse is None:
            value, pullback = self.function(*args, **keywords), None
        else:
            given = self.rules.reverse(RuleConfig(), *args, **keywords)
            if not (isinstance(given, tuple) and len(given) == 2 and callable(given[1])):
                raise self.mismatch(f"must return (value, pullback), not {describe(given)}")
            value, pullback = given
        for path, k in self.data.items():
            if isinstance(arrays[path], np.ndarray) and path not in self.mutated:
                if arrays[path].tobytes() != values[k].tobytes():
                    raise MutationError(
                        f"The rule for `{self.name}` writes to argument {path[0].key}."
                        f"{self.place}\nDeclare that, with mutates=({path[0].key},)."
                    )
        return args, value, pullback

    def learn(self, values: Sequence[Any]) -> _Sample:
        args, value, _ = self.apply(values)
        arrays = {p: a for p in self.data if isinstance(a := follow(args, p), np.ndarray)}
        results, same_as, views = [], {}, set()
        for path, leaf in walk(value):
            if same := [p for p in self.mutated if arrays[p] is leaf]:
                same_as[path] = same[0]
            elif _is_data(leaf):
                results.append(path)
                if any(np.may_share_memory(leaf, array) for array in arrays.values()):
                    views.add(path)
            elif not (leaf is None or isinstance(leaf, str | bytes)):
                raise UnsupportedError(
                    f"The rule for `{self.name}` gives {describe(leaf)} in its value.{self.place}\n"
                    "Give plain arrays, numbers and strings, or containers of them."
                )
        return _Sample(value, _layouts(value), results, same_as, views)

    def run(self, *values: np.ndarray) -> tuple[Any, ...]:
        args, value, _ = self.apply(values)
        if _layouts(value) != self.sample.layouts:
            raise Failure
        results = [follow(value, path) for path in self.sample.results]
        return (*results, *(follow(args, path) for path in self.mutated))

    def pull_back(self, *values: np.ndarray) -> tuple[Any, ...]:
        args, value, pullback = self.apply(values)
        seeds = iter(values[len(self.inputs) :])
        of_value = {p: next(seeds) for p in self.sample.results if is_float(follow(value, p))}
        of_args = {p: next(seeds) for p in self.mutated if is_float(follow(args, p))}
        mutated = [_holding(_tree(args[k], _root(k)), of_args) for k in self.rules.mutates]
        given = pullback(_holding(_tree(value, ()), of_value), *mutated)
        if not isinstance(given, tuple | list) or len(given) != len(args):
            raise self.mismatch(
                f"must have a pullback that returns a tuple of {len(args)}, with a cotangent or "
                f"None for each argument, not {describe(given)}"
            )
        found: dict[Path, Any] = {}
        for k in {path[0].key for path in self.data}:
            found |= self._leaves(_tree(args[k], _root(k)), given[k], f"cotangents[{k}]")
        by_input = {k: found.get(path) for path, k in self.data.items()}
        return tuple(_or_zero(by_input.get(k)) for k in self._float_inputs(values))

    def push_forward(self, *values: np.ndarray) -> tuple[Any, ...]:
        assert self.rules.forward is not None
        args, keywords = self.arguments(values)
        by_input = dict(zip(self._float_inputs(values), values[len(self.inputs) :], strict=True))
        of_args = {path: by_input[k] for path, k in self.data.items() if k in by_input}
        tangents = tuple(_holding(_tree(arg, _root(k)), of_args) for k, arg in enumerate(args))
        given = self.rules.forward(RuleConfig(), args, tangents, **keywords)
        if not (isinstance(given, tuple) and len(given) == 2):
            raise self.mismatch(f"must return (value, tangent), not {describe(given)}")
        value = self.sample.value
        found = self._leaves(_tree(value, ()), given[1], "tangent")
        results = [_or_zero(found[path]) for path in self.sample.results if path in found]
        for k in self.rules.mutates:
            found |= self._leaves(_tree(args[k], _root(k)), tangents[k], f"tangents[{k}]")
            results += [
                found[path]
                for path in self.mutated
                if path[0].key == k and is_float(follow(args, path))
            ]
        return tuple(results)

    def mismatch(self, problem: str) -> PreparationMismatchError:
        return PreparationMismatchError(f"The rule for `{self.name}` {problem}.{self.place}")

    def _float_inputs(self, values: Sequence[np.ndarray]) -> list[int]:
        return [k for k in range(len(self.inputs)) if is_float(values[k])]

    def _leaves(self, tree: Tree, given: Pytree, role: str) -> dict[Path, Any]:
        try:
            found = tree.leaves_of(given, role)
        except PreparationMismatchError as error:
            raise self.mismatch(f"gives a wrong derivative: {str(error).rstrip('.')}") from None
        return {leaf.path: value for leaf, value in zip(tree.leaves, found, strict=True)}


def trace_rule(
    function: Callable[..., Any], context: RecordingContext, /, *args: object, **keywords: object
) -> Any:
    """What a recording does in place of `function(*args, **keywords)`."""
    trace = context.trace
    call = _RuleCall(function, RULES[function], trace.explain("", "").rstrip())
    args, keywords = _by_position(function, args, keywords)
    if missing := [k for k in call.rules.mutates if k >= len(args)]:
        raise call.mismatch(f"mutates argument {missing[0]}, which this call doesn't have")
    tracers = _take_arguments(context, call, args, keywords)
    sample = call.sample = _sample(context, call, tracers)

    targets = [follow(args, path) for path in call.mutated]
    arrays = [np.asarray(follow(sample.value, path)) for path in sample.results]
    made = routine(
        call.name,
        call.run,
        tracers,
        [(x.shape, x.dtype) for x in arrays + example_values(targets)],
        pullback=call.rules.reverse and call.pull_back,
        pushforward=call.rules.forward and call.push_forward,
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
        return as_type(results[path], type(leaf)) if path in results else leaf

    return map_with_paths(sample.value, traced)


def _take_arguments(
    context: RecordingContext, call: _RuleCall, args: tuple[Any, ...], keywords: dict[str, Any]
) -> list[Any]:
    """Fill in how `call` makes its arguments, and give the tracers that are its inputs."""
    tracers: list[Any] = []

    def add(tracer: Any) -> int:
        is_fortran = isinstance(tracer, Array) and as_static(tracer).layout.is_contiguous(
            tracer.itemsize, fortran=True
        )
        call.inputs.append(_Input(tracer.pytype, "F" if is_fortran else "C"))
        tracers.append(tracer)
        return len(tracers) - 1

    def add_hidden(tracer: Any) -> int:
        k = add(tracer)
        if tracer.dtype.kind in "fc":
            tracers[k] = _without_derivative(call.name, tracer)
        return k

    closures = Closures(context, add_hidden, call.name)

    def take(path: Path, leaf: Any) -> Any:
        if isinstance(leaf, Array | Scalar) or _is_data(leaf):
            call.signature.append((path, _layout(example_values(leaf))))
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
    call.mutated = [path for k in call.rules.mutates for path in arrays if path[0].key == k]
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


def _sample(context: RecordingContext, call: _RuleCall, tracers: list[Any]) -> _Sample:
    """Run the rule on real values, which are the only ones that are safe to give it.

    A loop's body has none. There the demand for them unrolls the loop as far as this call, whose
    sample is then noted, and the recording starts again.
    """
    samples = context.speculation.samples
    key = context.place, call.rules, tuple(call.signature)
    if context.trace.depth:
        if (known := samples.setdefault(key, None)) is not None:
            return known
    values = [evaluate(x, f"the rule for `{call.name}` needs real values") for x in tracers]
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


def _without_derivative(name: str, tracer: Any) -> Array:
    """A copy through a call with no rule, which the core refuses if the data proves active."""
    source = copied(as_static(tracer), order="C")
    copy = allocate(source.dims, source.dtype)
    copy.owner.call(
        f"{name}'s keywords, callables and sparse matrices",
        lambda inputs, outputs: np.copyto(outputs[0], inputs[0]),
        [source.storage.buffer],
        [copy.storage.buffer],
    )
    return copy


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
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return args, keywords
    bound = signature.bind(*args, **keywords)
    return bound.args, bound.kwargs


def _is_data(leaf: Any) -> bool:
    return type(leaf) in DTYPES or (type(leaf) is np.ndarray and is_supported(leaf.dtype))


def _layout(leaf: Any) -> Any:
    return (np.shape(leaf), np.asarray(leaf).dtype) if _is_data(leaf) else leaf


def _layouts(value: Any) -> list[tuple[Path, Any]]:
    return [(path, _layout(leaf)) for path, leaf in walk(value)]


def _root(position: int) -> Path:
    return (Step("item", position),)


def _tree(value: Any, path: Path) -> Tree:
    return (None if callable(value) else tree_of(value, path)) or Nothing()


def _holding(tree: Tree, found: dict[Path, np.ndarray]) -> Any:
    """A derivative with copies of these leaves, and zeros for the others."""
    arrays = [
        np.array(found[leaf.path]) if leaf.path in found else leaf.zeros() for leaf in tree.leaves
    ]
    return tree.holding(
        [
            leaf.scalar(a[()]) if leaf.scalar else a
            for leaf, a in zip(tree.leaves, arrays, strict=True)
        ]
    )


def _or_zero(derivative: Any) -> Any:
    return 0.0 if derivative is None else derivative


def _no_rows(row: int) -> Any:
    raise AssertionError("a rule's external objects are pinned, not fetched")
