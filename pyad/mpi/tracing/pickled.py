"""Python objects that come from other ranks. Most are sizes or settings, the same in every call."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyad import _core
from pyad.record.effects.effect import Effect
from pyad.record.state.context import RecordingContext
from pyad.record.state.signals import Postponed
from pyad.recording.journal import Journal
from pyad.support import trace_rules
from pyad.support.pytree import leaves


def receive(
    context: RecordingContext,
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> Any:
    """The result of one of `pyad.mpi.transport.objects`, as a constant that each call checks."""
    effect = Effect(context, function, args, kwargs)
    context.abort_staging(f"it uses the result of `{effect.name}`, which may be any object")
    if context.journal.dry_run:
        context.interrupt(Postponed())
    recorded: list[bytes] = []

    def routine(journal: Journal, call: Callable[[], Any], outputs: Sequence[np.ndarray]) -> None:
        found = journal.once(lambda: pickle.dumps(call()))
        if not recorded:
            recorded.append(found)
        for output in outputs:
            output[...] = found == recorded[0]

    if not context.is_traced:
        effect.emit(context, routine)
        return pickle.loads(recorded[0])
    is_same = _core.local("same", "bool")
    effect.emit(context, routine, [is_same])
    context.trace.check(_core.load(is_same), f"`{effect.name}` gives the same object")
    context.trace.evaluator()
    value = pickle.loads(recorded[0])
    if all(type(leaf) in trace_rules.ATOMS or type(leaf) is np.ndarray for leaf in leaves(value)):
        return context.hooks.result(value)
    context.mark_uncacheable(f"`{effect.name}` gives objects that pyad can't take as constants")
    return context.external.root(value, f"the result of {effect.name}")
