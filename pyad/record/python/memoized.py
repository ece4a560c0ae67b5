"""Calls of a function under `functools.cache`, which may hold what it would no longer give."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyad import _core
from pyad.record.python import items, library_calls
from pyad.tracing import Array, Cause, tracers_in

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def call(context: RecordingContext, function: Any, /, *args: object, **kwargs: object) -> Any:
    """Ask the cache, unless the key is data that the program computes."""
    if not any(t.dtype.kind in "fc" or t.ndim for t in tracers_in((args, kwargs))):
        if function in context.external:
            return library_calls.query(context, function, *args, **kwargs)
        if function.__wrapped__ in context.definitions.inner:
            return _from_own(context, function, *items.key(context, (args, (*kwargs.items(),))))
    since = hash(_core.local("", "bool"))  # Buffers are numbered as they are made.
    result = context.hooks.call(function.__wrapped__)(*args, **kwargs)
    for storage in (x.storage for x in tracers_in(result) if isinstance(x, Array)):
        if hash(storage.buffer) > since and not storage.is_external:
            storage.protection = "a `functools` cache keeps"
    return result


def _from_own(context: RecordingContext, function: Any, args: Any, pairs: Any) -> Any:
    """A cache that `f` has made. It must not come to hold values from a staged region."""
    if (function, args, pairs) not in context.definitions.memoized:
        context.abort_staging(Cause.NEW_KEY, function)
        context.definitions.memoized.add((function, args, pairs))
    misses = function.cache_info().misses
    result = function(*args, **dict(pairs))
    regions = context.undo_log.regions_since(function)
    if regions and function.cache_info().misses != misses:
        context.restart_with(regions[0].site, "it fills a cache", final=True)
    return result
