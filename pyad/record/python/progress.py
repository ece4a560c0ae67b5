"""Progress bars from `tqdm`, which are made and advanced by effects so that loops stay staged."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyad.record.control_flow.iterables import StagedIterator, Steps, TracedRange, make_range
from pyad.record.effects import effect_calls
from pyad.record.python import items

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def start(
    context: RecordingContext, function: Callable[..., object], /, *args: Any, **options: Any
) -> effect_calls.Handle:
    """`tqdm(...)` or `trange(...)`."""
    if not isinstance(function, type):
        function, args = sys.modules[function.__module__].tqdm, (make_range(*args),)
    iterable = args[0] if args else options.pop("iterable", None)
    if "total" not in options and len(args) < 3:
        if type(iterable) is TracedRange or hasattr(iterable, "__len__"):
            options["total"] = context.hooks.call(len)(iterable)
    bar = effect_calls.make(context, function, (None, *args[1:]), options, harmless=False)
    bar.iterable = iterable
    return bar


def iterator(context: RecordingContext, bar: effect_calls.Handle) -> StagedIterator:
    """An iterator over what a bar was given, which advances it."""

    def counted(item: object) -> object:
        effect_calls.observe(context, _advance, (bar,), {})
        return item

    def stepped(inner: Steps) -> Steps:
        return replace(inner, item=lambda k: counted(inner.item(k)))

    def native() -> Iterator[Any]:
        return map(counted, items.iterate(context, bar.iterable))

    return StagedIterator(context, [bar.iterable], stepped, native)


def _advance(bar: Any) -> None:
    bar.update()
    if bar.n == bar.total:
        bar.close()
