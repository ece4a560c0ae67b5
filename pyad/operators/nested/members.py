"""The structure of a batch: which arrays are mapped, and along which axes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad.call.arguments.signature import describe
from pyad.library.base.operands import as_static
from pyad.operators.nested.traced_values import example_values, exposed
from pyad.record.state.context import RecordingContext
from pyad.record.state.stand_ins import StandIn
from pyad.record.state.wrapping import Refused
from pyad.support.pytree import Path, Step, follow, map_with_paths, members, rebuild, spell, walk
from pyad.tracing import Array, Scalar, Tracer
from pyad.tracing.scalars import number_type
from pyad.tracing.subclass_arrays import SubclassArray

Axes: TypeAlias = "int | None | dict[Any, Axes]"
"""One axis for all that a value holds, None if it is shared, or the axes of each of its members."""


def parse_axes(given: object, name: str, *, may_share: bool) -> Axes:
    """`in_axes` or `out_axes`, from the user's nested containers."""
    if (inside := members(given)) is not None:
        return {step.key: parse_axes(axes, name, may_share=may_share) for step, axes in inside}
    if given is None and may_share:
        return None
    if isinstance(given, bool) or not isinstance(given, int | np.integer | Scalar):
        kinds = "ints and None" if may_share else "ints"
        raise TypeError(f"`{name}` must be made of {kinds}, not {describe(given)}.")
    return operator.index(given)


def _spread(
    axes: Axes, value: Any, name: Callable[[Path], str], path: Path
) -> Iterator[tuple[Path, Any, int | None]]:
    """The parts of `value` that have one axis each, with their paths."""
    if not isinstance(axes, dict):
        yield path, value, axes
        return
    inside = members(value)
    if inside is None or {step.key for step, _ in inside} != axes.keys():
        has = "is no container" if inside is None else f"has {[step.key for step, _ in inside]}"
        raise ValueError(
            f"vmap has axes for the members {list(axes)} of `{name(path)}`, which {has}."
        )
    for step, member in inside:
        yield from _spread(axes[step.key], member, name, (*path, step))


def _in_range(axis: int, rank: int, what: str) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"vmap can't use axis {axis} of {what}, which has {rank} dimensions.")
    return axis % rank


class Mapped(NamedTuple):
    """An array that has a slice for each member."""

    array: Any
    axis: int

    def member(self, k: Any) -> Any:
        return self.array[(slice(None),) * self.axis + (k,)]


class Arguments:
    """The arguments of one call of a batched function, parted into the mapped and the shared."""

    def __init__(
        self,
        context: RecordingContext,
        args: tuple[Any, ...],
        names: tuple[str, ...],
        in_axes: Axes,
    ) -> None:
        self._context, self._args, self._names = context, args, names
        self.mapped: dict[Path, Mapped] = {}
        self.shared: list[Any] = []
        if isinstance(in_axes, dict) and list(in_axes) != list(range(len(args))):
            raise ValueError(
                f"`in_axes` must have an entry for each of the {len(args)} positional arguments, "
                f"but it has {len(in_axes)}."
            )
        for k, value in enumerate(args):
            axes = in_axes[k] if isinstance(in_axes, dict) else in_axes
            value = value if axes is None else exposed(context, value)
            for path, part, axis in _spread(axes, value, self.name, (Step("item", k),)):
                if axis is None:
                    self.shared.append(part)
                else:
                    self._map(path, part, axis)
        self.count = self._common_length()
        self._containers = {path[:k] for path in self.mapped for k in range(len(path))}

    def name(self, path: Path) -> str:
        return spell(self._names[path[0].key], path[1:])

    def call(self, f: Callable[..., Any], slices: Mapping[Path, Any]) -> Any:
        """`f` of one member's arguments: copies of the containers, with `slices` in them."""
        args = self._with(slices, self._args, ())
        held = {
            path: members(follow(args, path)) or [] for path in sorted(self._containers, key=len)
        }
        returned = f(*args)
        for path, before in held.items():
            after = members(exposed(self._context, follow(args, path)) if path else args) or []
            if [(step, id(x)) for step, x in after] != [(step, id(x)) for step, x in before]:
                raise self._context.refusal(
                    f"Under vmap, pyad can't follow a function that rebinds a member of "
                    f"`{self.name(path)}`, for each gets a copy of that container.",
                    "Write into the arrays that it holds, or return the new values.",
                )
        return returned

    def _with(self, slices: Mapping[Path, Any], value: Any, path: Path) -> Any:
        if path not in self._containers:
            return slices.get(path, value)
        pairs = [
            (step.key, self._with(slices, x, (*path, step))) for step, x in members(value) or ()
        ]
        return self._context.undo_log.born(rebuild(value, pairs))

    def _map(self, root: Path, part: Any, axis: int) -> None:
        """Map the arrays in `part`. Whatever else it holds is shared."""
        before = len(self.mapped)
        for path, leaf in walk(part, root):
            if type(leaf) is Refused:
                leaf.refuse()
            if _has_labels(path, leaf):
                raise self._context.refusal(
                    f"vmap can't map `{self.name(path)}`, which is no plain array.",
                    "Pass its arrays, or share it with None in `in_axes`.",
                )
            if isinstance(leaf, Array | np.ndarray):
                array = as_static(leaf) if self._context.is_traced else leaf
                along = _in_range(axis, array.ndim, f"`{self.name(path)}`")
                self.mapped[path] = Mapped(array, along)
        if len(self.mapped) == before and part is not None:
            raise ValueError(
                f"vmap can't map `{self.name(root)}`, which is {describe(example_values(part))} "
                "and holds no array.\nPass an array, or share it with None in `in_axes`."
            )

    def _common_length(self) -> int:
        lengths = {path: array.shape[axis] for path, (array, axis) in self.mapped.items()}
        if not lengths:
            raise ValueError("vmap needs an array to map, among the positional arguments.")
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{n} in `{self.name(path)}`" for path, n in lengths.items())
            raise ValueError(f"The mapped axes must have one length, but vmap found {found}.")
        return int(next(iter(lengths.values())))


def _has_labels(path: Path, leaf: object) -> bool:
    """Whether a leaf is more than numbers, or a part of what is: a masked array, or a table."""
    is_subclass = isinstance(leaf, np.ndarray) and type(leaf) is not np.ndarray
    is_part = any(step.kind == "part" for step in path)
    return is_subclass or is_part or isinstance(leaf, SubclassArray | StandIn)


class Result:
    """What one member returns: its numbers and arrays, and the containers around them."""

    def __init__(self, context: RecordingContext, returned: Any) -> None:
        self._context = context
        self._tree = map_with_paths(exposed(context, returned), lambda _, leaf: leaf)
        self.leaves: dict[Path, Any] = {}
        self.form: dict[Path, object] = {}
        """Equal for results that can be stacked, if their shapes agree."""
        for path, leaf in walk(self._tree):
            if leaf is None or type(leaf) is str:
                self.form[path] = leaf
            elif _has_labels(path, leaf) or not (
                isinstance(leaf, Tracer | np.ndarray) or number_type(leaf)
            ):
                raise context.refusal(
                    f"vmap can't stack `{_result_name(path)}`, which is no number or plain array.",
                    "Return numbers and arrays, in any containers.",
                )
            else:
                self.form[path], self.leaves[path] = np.ndarray, leaf

    def axes(self, out_axes: Axes) -> dict[Path, int]:
        """Where the axis of members goes, for each of the `leaves`."""
        return {
            path: _in_range(axis, len(getattr(leaf, "shape", ())) + 1, f"`{_result_name(path)}`")
            for root, part, axis in _spread(out_axes, self._tree, _result_name, ())
            for path, leaf in walk(part, root)
            if path in self.leaves and axis is not None
        }

    def holding(self, stacked: Mapping[Path, Any]) -> Any:
        """The same containers, with the batch's arrays in them."""

        def build(value: Any, path: Path) -> Any:
            if (inside := members(value)) is None:
                return stacked.get(path, value)
            pairs = [(step.key, build(member, (*path, step))) for step, member in inside]
            return self._context.undo_log.born(rebuild(value, pairs))

        return build(self._tree, ())


def _result_name(path: Path) -> str:
    return spell("result", path)
