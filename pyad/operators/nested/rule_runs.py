"""Running a user's rule on flat lists of arrays, as a call in the program has them.

Rules are pure, so the reverse sweep keeps only the call's inputs, and runs the rule again. For a
second derivative the same code runs on tracers: see `rule_derivatives`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyad.call.arguments.selection import name_of
from pyad.call.arguments.signature import describe
from pyad.call.plan.trees import Nothing, Pytree, Tree, tree_of
from pyad.errors import MutationError, PreparationMismatchError, UnsupportedError
from pyad.library.base.custom_calls import Failure
from pyad.operators.nested.sparse_leaves import SparseLayout, is_real_sparse, packed
from pyad.operators.nested.traced_values import example_values, exposed
from pyad.record.state.context import RecordingContext
from pyad.recording.reconstruct import Reconstructor, Template
from pyad.support.pytree import Path, Step, follow, map_with_paths, walk
from pyad.support.rule_table import RuleConfig, Rules
from pyad.tracing import Array
from pyad.tracing.elements import is_supported
from pyad.tracing.scalars import DTYPES
from pyad.tracing.subfunctions import as_type

Values = Sequence[Any]
"""Plain arrays, or traced ones where a rule is being followed."""


class Input(NamedTuple):
    """The type and memory order in which the rule gets one traced value."""

    pytype: type
    order: Any

    def make(self, contents: np.ndarray | Array) -> Any:
        if isinstance(contents, Array):
            return as_type(contents.copy(self.order), self.pytype)
        if self.pytype is np.ndarray:
            return np.array(contents, order=self.order)
        return self.pytype(contents[()] if isinstance(contents, np.ndarray) else contents)


class Sample(NamedTuple):
    """An example of a rule's value. Later runs must give the same shapes and dtypes."""

    value: Any
    """With an array of values for each of the `matrices`."""
    layouts: list[tuple[Path, Any]]
    results: list[Path]
    """The leaves of `value` that are outputs of the call."""
    matrices: dict[Path, SparseLayout]
    same_as: dict[Path, Path]
    """The leaves that are mutated arguments themselves."""
    views: set[Path]
    """The leaves that share memory with an argument."""


class Setting(NamedTuple):
    """What one run of a rule gets besides traced data, and the recording that follows it if any."""

    args: tuple[Any, ...]
    """With None for each traced leaf."""
    keywords: dict[str, Any]
    context: RecordingContext | None = None

    def call(self, function: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
        if self.context is None:
            return function(*args, **keywords)
        return exposed(self.context, self.context.hooks.call(function)(*args, **keywords))


class RuleCall:
    """The custom call that runs a rule in the sweeps. It holds no tracer and no context."""

    sample: Sample

    def __init__(self, function: Callable[..., Any], rules: Rules, place: str) -> None:
        self.function, self.rules, self.place = function, rules, place
        self.name = name_of(function)
        self.inputs: list[Input | SparseLayout] = []
        self.data: dict[Path, int] = {}
        """The input behind each traced leaf of the arguments."""
        self.matrices: dict[Path, SparseLayout] = {}
        """Those of these leaves that are sparse."""
        self.mutated: list[Path] = []
        self.skeleton: tuple[Any, ...] = ()
        """The arguments, with a template for each leaf that is not traced."""
        self.keywords: Template
        self.signature: list[Hashable] = []
        """The layouts of the arguments, whether they are traced or not."""

    def setting(self, values: Values) -> Setting:
        """That of a run on these plain inputs."""

        def contents(k: int) -> np.ndarray:
            return np.asarray(self.inputs[k].make(values[k]))

        def fill(path: Path, leaf: Template) -> object:
            return None if path in self.data else reconstructor.build(leaf)

        reconstructor = Reconstructor(_no_rows, contents, False)
        return Setting(map_with_paths(self.skeleton, fill), reconstructor.build(self.keywords))

    def learn(self, values: Values) -> Sample:
        args, value, _ = self._apply(self.setting(values), values)
        arrays = {p: a for p in self.data if isinstance(a := follow(args, p), np.ndarray)}
        results, matrices, same_as, views = [], {}, {}, set()
        for path, leaf in walk(value):
            if same := [p for p in self.mutated if arrays[p] is leaf]:
                same_as[path] = same[0]
            elif is_data(leaf):
                results.append(path)
                if any(np.may_share_memory(leaf, array) for array in arrays.values()):
                    views.add(path)
            elif is_real_sparse(leaf) and leaf.ndim == 2:
                results.append(path)
                matrices[path] = SparseLayout.of(leaf)
            elif not (leaf is None or isinstance(leaf, str | bytes)):
                raise UnsupportedError(
                    f"The rule for `{self.name}` gives {describe(leaf)} in its value.{self.place}\n"
                    "Give arrays, sparse matrices, numbers and strings, or containers of them."
                )
        dense = packed(value, (), matrices, is_whole=False)
        return Sample(dense, _layouts(value), results, matrices, same_as, views)

    def run(self, *values: np.ndarray) -> tuple[Any, ...]:
        args, value, _ = self._apply(self.setting(values), values)
        if _layouts(value) != self.sample.layouts:
            raise Failure
        dense = packed(value, (), self.sample.matrices, is_whole=False)
        results = [follow(dense, path) for path in self.sample.results]
        return (*results, *(follow(args, path) for path in self.mutated))

    def pull_back(self, setting: Setting, values: Values) -> tuple[Any, ...]:
        """From the inputs and the cotangents of float outputs, to those of float inputs."""
        args, _, pullback = self._apply(setting, values)
        trees, seeds = self._trees(args), iter(values[len(self.inputs) :])
        result = _tree(self.sample.value, ())
        floats = {leaf.path for leaf in result.leaves}
        of_value = {path: next(seeds) for path in self.sample.results if path in floats}
        of_args = {path: next(seeds) for path in self._mutated_floats(values)}
        mutated = [_holding(trees[k], of_args, self.matrices) for k in self.rules.mutates]
        given = setting.call(pullback, _holding(result, of_value, self.sample.matrices), *mutated)
        if not isinstance(given, tuple | list) or len(given) != len(args):
            raise self.mismatch(
                f"must have a pullback that returns a tuple of {len(args)}, with a cotangent or "
                f"None for each argument, not {describe(given)}"
            )
        found: dict[Path, Any] = {}
        for k in {path[0].key for path in self.data}:
            found |= self._leaves(trees[k], given[k], f"cotangents[{k}]", k)
        by_input = {k: found.get(path) for path, k in self.data.items()}
        return tuple(_or_zero(by_input.get(k)) for k in self._float_inputs(values))

    def push_forward(self, setting: Setting, values: Values) -> tuple[Any, ...]:
        """From the inputs and the tangents of float inputs, to those of float outputs."""
        assert self.rules.forward is not None
        args = self._arguments(setting, values)
        trees = self._trees(args)
        by_input = dict(zip(self._float_inputs(values), values[len(self.inputs) :], strict=True))
        of_args = {path: by_input[k] for path, k in self.data.items() if k in by_input}
        tangents = tuple(_holding(tree, of_args, self.matrices) for tree in trees)
        given = setting.call(self.rules.forward, RuleConfig(), args, tangents, **setting.keywords)
        if not (isinstance(given, tuple) and len(given) == 2):
            raise self.mismatch(f"must return (value, tangent), not {describe(given)}")
        found = self._leaves(_tree(self.sample.value, ()), given[1], "tangent", None)
        results = [_or_zero(found[path]) for path in self.sample.results if path in found]
        for k in self.rules.mutates:
            found |= self._leaves(trees[k], tangents[k], f"tangents[{k}]", k)
        return (*results, *(found[path] for path in self._mutated_floats(values)))

    def mismatch(self, problem: str) -> PreparationMismatchError:
        return PreparationMismatchError(f"The rule for `{self.name}` {problem}.{self.place}")

    def _arguments(self, setting: Setting, values: Values) -> tuple[Any, ...]:
        def fill(path: Path, leaf: object) -> object:
            k = self.data.get(path)
            return leaf if k is None else self.inputs[k].make(values[k])

        return map_with_paths(setting.args, fill, is_leaf=callable)

    def _apply(self, setting: Setting, values: Values) -> tuple[tuple[Any, ...], Any, Any]:
        """The arguments as the rule leaves them, its value and its pullback."""
        args = self._arguments(setting, values)
        leaves = {path: follow(args, path) for path in self.data if path not in self.mutated}
        if self.rules.reverse is None:
            value, pullback = self.function(*args, **setting.keywords), None
        else:
            given = setting.call(self.rules.reverse, RuleConfig(), *args, **setting.keywords)
            if not (isinstance(given, tuple) and len(given) == 2 and callable(given[1])):
                raise self.mismatch(f"must return (value, pullback), not {describe(given)}")
            value, pullback = given
        for path, leaf in leaves.items():
            self._require_unwritten(path, leaf, values[self.data[path]])
        return args, value, pullback

    def _require_unwritten(self, path: Path, leaf: object, before: np.ndarray) -> None:
        position = path[0].key
        way_out = f"Declare that, with mutates=({position},)."
        if is_real_sparse(leaf):
            layout = self.matrices[path]
            leaf, before = layout.values_in(leaf), layout.values_in(layout.make(before))
            way_out = "Let it return a new sparse matrix."
        if isinstance(leaf, np.ndarray) and leaf.tobytes() != before.tobytes():
            raise MutationError(
                f"The rule for `{self.name}` writes to argument {position}.{self.place}\n{way_out}"
            )

    def _float_inputs(self, values: Values) -> list[int]:
        return [k for k in range(len(self.inputs)) if values[k].dtype.kind in "fc"]

    def _mutated_floats(self, values: Values) -> list[Path]:
        return [path for path in self.mutated if values[self.data[path]].dtype.kind in "fc"]

    def _trees(self, args: tuple[Any, ...]) -> list[Tree]:
        dense = packed(args, (), self.matrices, is_whole=False)
        return [
            _tree(x if callable(x) else example_values(x), _root(k)) for k, x in enumerate(dense)
        ]

    def _leaves(
        self, tree: Tree, given: Pytree, role: str, position: int | None
    ) -> dict[Path, Any]:
        """The derivative that the rule gives for an argument, or for its value."""
        tracers: dict[int, tuple[Any, Any]] = {}
        try:
            if position is None:
                dense = packed(given, (), self.sample.matrices, is_whole=True)
            else:
                dense = packed(given, _root(position), self.matrices, is_whole=False)
            found = tree.leaves_of(example_values(dense, tracers), role)
        except PreparationMismatchError as error:
            raise self.mismatch(f"gives a wrong derivative: {str(error).rstrip('.')}") from None
        pairs = zip(tree.leaves, found, strict=True)
        return {leaf.path: tracers.get(id(value), (None, value))[1] for leaf, value in pairs}


def is_data(leaf: object) -> bool:
    """Whether it is a plain number or array, of a type that the program can hold."""
    return type(leaf) in DTYPES or (type(leaf) is np.ndarray and is_supported(leaf.dtype))


def layout_of(leaf: Any) -> object:
    """Equal for values that one recording serves."""
    if is_real_sparse(leaf):
        return SparseLayout.of(leaf).key, leaf.dtype
    return (np.shape(leaf), np.asarray(leaf).dtype) if is_data(leaf) else leaf


def _layouts(value: object) -> list[tuple[Path, Any]]:
    return [(path, layout_of(leaf)) for path, leaf in walk(value)]


def _root(position: int) -> Path:
    return (Step("item", position),)


def _tree(value: object, path: Path) -> Tree:
    return (None if callable(value) else tree_of(value, path)) or Nothing()


def _holding(tree: Tree, found: dict[Path, Any], matrices: dict[Path, SparseLayout]) -> Any:
    """A derivative with copies of these leaves, and zeros for the others."""
    return tree.holding(
        [
            matrices.get(leaf.path, Input(leaf.scalar or np.ndarray, "K")).make(
                found[leaf.path] if leaf.path in found else leaf.zeros()
            )
            for leaf in tree.leaves
        ]
    )


def _or_zero(derivative: object) -> object:
    return 0.0 if derivative is None else derivative


def _no_rows(row: int) -> Any:
    raise AssertionError("a rule's external objects are pinned, not fetched")
