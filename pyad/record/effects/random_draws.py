"""Record random draws and clock readings, as effects whose results the program takes in."""

from __future__ import annotations

import copy
import random
import time
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pyad.errors import UnsupportedError
from pyad.record.effects.effect_calls import (
    HandleMethod,
    passive_effect,
    perform,
    placeholder_for,
    run_once,
)
from pyad.recording.journal import Journal, current_journal
from pyad.support import trace_rules
from pyad.tracing import Array, Scalar, allocate
from pyad.tracing.arrays import real_form
from pyad.tracing.elements import is_supported
from pyad.tracing.scalars import DTYPES

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def draw(
    context: RecordingContext,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    spare: Callable[..., Any] | None = None,
) -> Any:
    """A call of a random generator's method, or of a clock.

    For a function with hidden state, `spare(function)` draws without changing that.
    """
    is_handle = type(function) is HandleMethod
    name = function.name if is_handle else function.__name__
    owner = function.handle.sample if is_handle else getattr(function, "__self__", None)
    context.reads_clock |= owner is time
    kwargs = dict(kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        if name == "permuted":
            out[...] = draw(context, function, args, kwargs)
        else:  # A generator fills memory from its start.
            target = out.T if out.flags.f_contiguous else out
            target[...] = draw(context, function, args, {**kwargs, "size": target.shape})
        return out
    if name == "shuffle" and len(args) == 1 and not kwargs:
        return _shuffle(context, function, owner, args[0])
    if args and _picks_objects(context, name, owner, *args, **kwargs):
        picked = run_once(context, function, (range(len(args[0])), *args[1:]), kwargs)
        item = partial(context.hooks.item, args[0])
        if type(picked) is not list:
            return item(picked)
        return context.undo_log.born([item(k) for k in context.hooks.iterate(picked)])

    def of_copy(found: types.MethodType) -> Any:
        """While preparing, the same method of a copy of the generator."""
        if is_handle or not isinstance(owner, GENERATORS):
            return found
        copies, generator = current_journal().first_seen.generators, found.__self__
        return getattr(copies.setdefault(id(generator), copy.deepcopy(generator)), name)

    effect = passive_effect(context, function, args, kwargs, is_unknown=False)
    try:
        method = getattr(copy.deepcopy(owner), name) if isinstance(owner, GENERATORS) else function
        options = {key: placeholder_for(value) for key, value in kwargs.items()}
        sample = (spare(method) if spare else method)(*map(placeholder_for, args), **options)
    except Exception:
        return run_once(context, function, args, kwargs)
    if sample is None:
        return perform(context, function, args, kwargs)
    is_array = type(sample) is np.ndarray and is_supported(sample.dtype)
    if not is_array and type(sample) not in DTYPES:
        return run_once(context, function, args, kwargs)

    dtype, shape = np.asarray(sample).dtype, np.shape(sample)
    drawn: list[Any] = []
    error = context.trace.explain(
        f"`{name}` gives results of different shapes or types, which pyad can't follow.",
        "Draw numbers of one type and shape, and choose with them.",
    )

    def routine(journal: Journal, call: Callable[..., Any], outputs: Sequence[np.ndarray]) -> None:
        value = call(spare or of_copy) if journal.dry_run else journal.once(call)
        if not outputs:
            drawn.append(copy.copy(value))
        elif (np.asarray(value).dtype, np.shape(value)) != (dtype, shape):
            raise UnsupportedError(error)
        else:
            outputs[0][...] = real_form(np.asarray(value))

    if not context.is_traced:
        effect.emit(context, routine)
        return drawn[0]
    result = allocate(shape, dtype, name=name)
    effect.emit(context, routine, [result.storage.buffer])
    return result if is_array else Scalar.fixed(context.trace, result.element(()), type(sample))


def _picks_objects(
    context: RecordingContext,
    name: str,
    owner: object,
    items: object,
    /,
    *rest: object,
    **options: object,
) -> bool:
    """Whether the draw gives some of `items` themselves. It takes the same ones from a range."""
    if name not in ("choice", "choices", "sample") or type(items) not in (list, tuple):
        return False
    members = list(context.hooks.iterate(items))
    if isinstance(owner, random.Random):
        return any(type(member) not in DTYPES and type(member) is not Scalar for member in members)
    return not rest and options.get("size") is None and any(map(trace_rules.is_record, members))


def _shuffle(context: RecordingContext, function: object, owner: object, items: object) -> None:
    """The generator only draws the order, so the items may be anything."""
    hooks = context.hooks
    if isinstance(items, Array | np.ndarray) and not isinstance(owner, random.Random):
        generator = function.handle if type(function) is HandleMethod else owner
        permutation = hooks.attribute(generator, "permutation")
        items[...] = items[draw(context, permutation, (len(items),), {})]
        return
    old = list(hooks.iterate(items.copy() if isinstance(items, Array | np.ndarray) else items))
    order = run_once(context, shuffled_range, (function, len(old)), {})
    for place, k in enumerate(order):
        hooks.items(items)[place] = old[k]


def shuffled_range(shuffle: Callable[[list[int]], None], length: int) -> tuple[int, ...]:
    """Where `shuffle` puts the items of a list of that length."""
    shuffle(order := list(range(length)))
    return tuple(order)
