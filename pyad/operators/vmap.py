"""`vmap`: a function over a batch of members."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Unpack

from pyad.call.arguments.selection import Parameters, name_of, place_of
from pyad.call.arguments.signature import describe
from pyad.call.plan.plans import PRIMAL, primal
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.operators.nested.batching import BatchCall
from pyad.operators.nested.members import Arguments, Axes, parse_axes
from pyad.operators.nested.traced_values import exposed
from pyad.operators.replay import Preallocated
from pyad.operators.transformed import TransformedFunction
from pyad.options import OptionKeywords, documents_options, parse_options
from pyad.record import OVERRIDES, REPLAYED
from pyad.record.state.context import RecordingContext
from pyad.record.tracebacks import hide_internal_frames
from pyad.recording.sources import Accessor
from pyad.wrappers import unwrap


@dataclass(frozen=True)
class Settings:
    """What was passed to `vmap`, besides the function."""

    in_axes: Axes
    out_axes: Axes
    options: OptionKeywords

    @property
    def key(self) -> Hashable:
        return repr(self)

    def spec(self, f: Any, args: tuple[Any, ...], keywords: tuple[str, ...]) -> PrepSpec:
        spec = PrepSpec.of(primal, f, args, None, None, self.options, keywords)
        return replace(spec, compiles_at_once=True)


class BatchedFunction(TransformedFunction[Settings]):
    """A function over a batch, from `vmap`."""

    _prep_class = Preallocated

    def __init__(self, f: Callable[..., Any], settings: Settings) -> None:
        super().__init__(f, settings)
        # A partial is guarded part by part, so one recording serves each `vmap` of an equal `f`.
        self._recorded = functools.partial(_over_members, f, settings)

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        try:
            return self._run(PRIMAL, self._recorded, args, keywords)[0]
        except Exception as error:
            hide_internal_frames(error)
            raise

    def __repr__(self) -> str:
        return f"<pyad.vmap of {name_of(self.__wrapped__)}>"


@documents_options
def vmap(
    f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, **options: Unpack[OptionKeywords]
) -> BatchedFunction:
    """Return `f` over a batch: as a loop over the members would do it, with the results stacked.

    Mapped arguments are written in place. A write to anything that the members share raises
    `MutationError`. They may take different branches, and different numbers of trips. It goes
    inside or outside any operator. Called alone it is compiled, and only then do the options apply.

    Parameters
    ----------
    in_axes
        The axis of members in every positional argument, or a tuple with an entry for each: an
        axis, None for a shared argument, or a container of those that matches its own. Keywords of
        a call are shared.
    out_axes
        The axis of members in every result, or a container of axes that matches the results.

    Examples
    --------
    >>> def halvings(x, floor):
    ...     count = 0
    ...     while x > floor:
    ...         x, count = x / 2, count + 1
    ...     return count
    >>> pyad.vmap(halvings, in_axes=(0, None))(np.array([1.0, 5.0, 100.0]), 1.0)
    array([0, 3, 7])
    """
    if not callable(f):
        raise TypeError(f"The first argument must be a function, not {describe(f)}.")
    parse_options(options, f)
    if isinstance(in_axes, dict):
        raise TypeError("`in_axes` must be an int, or a tuple with an entry for each argument.")
    mapped = parse_axes(in_axes, "in_axes", may_share=True)
    stacked = parse_axes(out_axes, "out_axes", may_share=False)
    return BatchedFunction(f, Settings(mapped, stacked, options))


def _over_members(
    f: Callable[..., Any], settings: Settings, /, *args: object, **keywords: object
) -> Any:
    """What the engine of a batched function records."""
    return BatchedFunction(f, settings)(*args, **keywords)


def _trace_over_members(
    context: RecordingContext, f: Any, settings: Settings, /, *args: object, **keywords: object
) -> Any:
    if not context.place.line:
        context.trace.at(*place_of(f))
    keywords = {name: unwrap(value) for name, value in keywords.items()}
    names = Parameters.of(f, len(args)).names
    arguments = Arguments(context, unwrapped(args), names, settings.in_axes)
    if not (arguments.count or context.is_traced):  # Only a recording can tell the results' shapes.
        return _over_members(f, settings, *args, **keywords)
    arguments.shared += keywords.values()

    def member(*args: object) -> Any:
        return context.hooks.call(f)(*args, **keywords)

    return BatchCall(context, member, arguments, settings.out_axes).run()


def _trace_call(
    context: RecordingContext, function: BatchedFunction, /, *args: object, **keywords: object
) -> Any:
    f = function.__wrapped__
    if function in context.external:
        f = context.external.member(function, Accessor.ATTRIBUTE, "__wrapped__", "")
    return _trace_over_members(context, f, function._settings, *args, **keywords)


def _trace_vmap(context: RecordingContext, f: Any, *axes: object, **keywords: Any) -> Any:
    return vmap(f, *exposed(context, axes), **exposed(context, keywords))


OVERRIDES[vmap] = _trace_vmap
OVERRIDES[_over_members] = REPLAYED[_over_members] = _trace_over_members
OVERRIDES[BatchedFunction.__call__] = REPLAYED[BatchedFunction.__call__] = _trace_call
