"""Functions and methods, other than ufuncs, that are given an instance of a subclass.

Where a probe shows that the subclass has no say in the numbers, they are computed on plain arrays,
and the hooks that the probe saw are run. Otherwise the function's own source is followed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from pyad.library.base.fallback import as_constants, call_on_real_values, name_of
from pyad.library.base.operands import as_array
from pyad.library.base.source import ArrayConverter
from pyad.record.foreign.reachability import arrays_in
from pyad.record.subclasses import instances, methods, ufuncs
from pyad.record.subclasses.probe import Birth, Report, probe
from pyad.support import trace_rules
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing import Array, allocate, tracers_in
from pyad.tracing.concretisation import is_active
from pyad.tracing.subclass_arrays import (
    SubclassArray,
    as_plain,
    class_of,
    plain_view,
    subclass_arrays_in,
)

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

_MAY_COMPARE = (
    np.all, np.allclose, np.any, np.array_equal, np.array_equiv, np.isclose, np.isneginf,
    np.isposinf, np.linspace, np.nan_to_num,
)  # fmt: skip
"""The functions whose source compares the data, and has the right derivative either way."""


def call(context: RecordingContext, function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, by way of any `__array_function__`."""
    given = subclass_arrays_in((args, kwargs))
    claimants = ufuncs.in_order_of_claim(context, given, "__array_function__")
    if claimants and hasattr(function, "_implementation"):
        # The function itself says which of its arguments count. Their values don't matter to that.
        others = partial(map_leaves, change=lambda x: x if _is_array(x) else None)
        report = probe(context, function, args, kwargs)
        if not (report.consulted or report.is_complete):
            report = probe(context, function, others(args), others(kwargs))
        claimants = [array for array in claimants if array.pytype in report.dispatched]
        for array in claimants:
            hook = instances.override(context, array, "__array_function__")
            options = context.undo_log.born(dict(kwargs))
            result = hook(function, report.dispatched, args, options) if hook else NotImplemented
            if result is not NotImplemented:
                return result
        if claimants and all(
            instances.overrides(context, kind, "__array_function__") for kind in report.dispatched
        ):
            raise TypeError(f"no implementation found for {name_of(function)!r}")
    return undispatched(context, function, args, kwargs)


def inherited(
    context: RecordingContext, _: object, function: Any, types: object, args: Any, kwargs: Any
) -> Any:
    """`ndarray.__array_function__`."""
    return undispatched(context, function, args, kwargs)


def _is_array(value: object) -> bool:
    return isinstance(value, Array | SubclassArray)


def undispatched(context: RecordingContext, function: Any, args: Any, kwargs: Any) -> Any:
    """What NumPy does for `function`, once no `__array_function__` has claimed it."""
    source = getattr(function, "_implementation", function)

    def on_plain_arrays() -> Any:
        plain_args, plain_kwargs = map_leaves((args, kwargs), as_plain)
        return context.hooks.call(function)(*plain_args, **plain_kwargs)

    report = probe(context, source, args, kwargs)
    if report.is_complete and type(source) is FunctionType and report.has_known_spies:
        plain_args, plain_kwargs = map_leaves((args, kwargs), as_plain)
        report.is_complete = report.agrees_with(probe(context, source, plain_args, plain_kwargs))
    replay = Replay(context, report, on_plain_arrays)
    if replay.is_possible and (result := replay.run()) is not NotImplemented:
        return result
    if not replay.has_computed:
        if getattr(function, "__objclass__", None) is np.ndarray:
            if (result := methods.call(context, function, args, kwargs)) is not NotImplemented:
                return result
        if function in _MAY_COMPARE:
            return context.library_source.call_listed(source, args, kwargs)
        if type(source) is FunctionType:
            return context.library_source.call_unlisted(source, args, kwargs)
        if not any(map(is_active, tracers_in((args, kwargs)))):
            cause = f"`{name_of(function)}` is given an instance of a subclass"
            return as_constants(call_on_real_values(function, cause, *args, **kwargs))
        if not report.consulted:
            on_plain_arrays()  # The arguments may be at fault, and not the examples.
    kind = subclass_arrays_in((args, kwargs))[0].pytype.__name__
    has_own = f", which has its own `{report.consulted}`" if report.consulted else ""
    raise context.refusal(
        f"pyad can't follow `{name_of(function)}` of a {kind}{has_own}.",
        "Pass it a plain array, such as np.asarray gives.",
    )


class Replay:
    """The hooks that a probe saw, run again on the tracers that `compute` gives."""

    def __init__(self, context: RecordingContext, report: Report, compute: Callable[[], Any]):
        self._context, self._report, self._compute = context, report, compute
        self._examples = leaves(report.result)
        self._places = {id(example): k for k, example in enumerate(self._examples)}
        self._stand_ins = {key: value for key, (_, value) in report.originals.items()}

    @property
    def is_possible(self) -> bool:
        """Whether the probe has seen all that matters."""
        report = self._report
        wraps = {id(birth.made) for birth in report.births if birth.wrap_scalar is not None}
        parents = {id(birth.parent) for birth in report.births}
        is_open = not any(map(self._is_beyond_log, self._examples))
        return report.is_complete and is_open and wraps <= self._places.keys() - parents

    def _is_beyond_log(self, value: object) -> bool:
        if isinstance(value, np.ndarray):  # The function may have made a matrix of its own.
            return type(value) not in (np.ndarray, *self._report.kinds)
        if type(value) in trace_rules.ATOMS or isinstance(value, trace_rules.VALUES):
            return False
        is_opaque = not hasattr(value, "__dict__")
        return is_opaque or any(type(array) in self._report.kinds for array in arrays_in(value))

    @property
    def has_computed(self) -> bool:
        return "_result" in vars(self)

    @cached_property
    def _result(self) -> Any:
        return self._compute()

    def run(self) -> Any:
        """The call's result. NotImplemented if a hook reshapes an array that NumPy goes on with."""
        if not all(map(self._make, self._report.births)):
            return NotImplemented
        if not any(type(example) in self._report.kinds for example in self._examples):
            return self._result
        examples = iter(self._examples)

        def finished(plain: Any) -> Any:
            example = next(examples)
            return self._stand_ins[id(example)] if type(example) in self._report.kinds else plain

        return map_leaves(self._result, finished)

    def _make(self, birth: Birth) -> bool:
        context, kind = self._context, self._report.kinds[type(birth.made)]
        place, final = self._places.get(id(birth.made)), plain_view(birth.made)
        parent = self._stand_ins.get(id(birth.parent))
        if parent is None and birth.parent is not None:
            parent = self._intermediate(np.shape(birth.parent), birth.parent.dtype)
        if place is not None and birth.wrap_scalar is not None:
            plain = leaves(self._result)[place]
            made = ufuncs.wrapped(context, parent, plain, None, birth.wrap_scalar)  # type: ignore[arg-type]
        elif place is not None and (birth.shape, birth.dtype) == (final.shape, final.dtype):
            made = instances.view(context, leaves(self._result)[place], kind, parent)
        else:
            made = instances.view(
                context, self._intermediate(birth.shape, birth.dtype), kind, parent
            )
            if made.plain.dims != birth.shape:
                return False
            if place is not None:  # NumPy finalises a transpose before it permutes the axes.
                made.plain = as_array(leaves(self._result)[place]).viewed(lambda view: view)
        self._stand_ins[id(birth.made)] = made
        return True

    def _intermediate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array that NumPy makes along the way. Only its shape and dtype are known."""
        array = allocate(shape, dtype)
        array.storage.moved = self._refuse_elements
        return array

    def _refuse_elements(self) -> NoReturn:
        raise self._context.refusal(
            "pyad can't follow an `__array_finalize__` that uses the elements of an array which "
            "NumPy makes along the way.",
            "Pass this function a plain array, such as np.asarray gives.",
        )


class SubclassConverter(ArrayConverter):
    """The helper of NumPy's source, where it passes subclasses through and wraps by them."""

    def __init__(self, context: RecordingContext, *values: Any) -> None:
        super().__init__(*map(as_plain, values))
        self._context, self._given = context, values

    def __getitem__(self, k: int) -> Any:
        return self._given[k] if type(self._given[k]) is SubclassArray else super().__getitem__(k)

    def as_arrays(self, *, subok: bool = True, **options: Any) -> Any:
        arrays = super().as_arrays(**options)
        return arrays if subok else tuple(map(as_plain, arrays))

    def wrap(self, array: Any, to_scalar: bool | None = None) -> Any:
        if (wrapper := ufuncs.wrapper_among(self._context, self._given)) is None:
            return super().wrap(as_plain(array), to_scalar)
        scalar = bool(to_scalar) and not as_array(as_plain(array)).dims
        if class_of(array) is wrapper.pytype and not scalar:
            return array
        return ufuncs.wrapped(self._context, wrapper, as_plain(array), None, scalar)
