"""What a process keeps of the functions that it has lately differentiated with no prep at hand."""

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pyad.call.derivations import Derive
from pyad.call.engine import Engine
from pyad.call.task import Task
from pyad.params import Params

_MOST_ENGINES, _MOST_IDLE_BYTES = 32, 2**28

_engines: dict[Hashable, Engine] = {}
"""The most recently used last. Each keeps its first function alive, and so its key's ids valid.

It has no lock for a fork to leave held: threads that race at worst make two engines for one key.
"""


def one_shot_engine(
    derive: Derive, f: Any, args: Sequence[Any], outputs: Any, wrt: Any, options: dict[str, Any]
) -> Engine:
    """The recent engine for the task that `Task.of` makes of these."""
    key = derive, len(args), wrt if isinstance(wrt, Params) else repr(wrt), repr((outputs, options))
    return recent_engine(f, key, lambda: Task.of(derive, f, args, outputs, wrt, options))


def recent_engine(f: Any, key: Hashable, make_task: Callable[[], Task]) -> Engine:
    """The engine that served `key` and a function like `f` before, or a new one.

    Its calls take the function as their last argument.
    """
    key = _kind_of(f), key
    engine = _engines.pop(key, None)
    if engine is None:
        engine = Engine(make_task().one_shot())
        while (held := _engines.copy()) and (
            len(held) >= _MOST_ENGINES
            or sum(other.workspace.bytes for other in held.values()) > _MOST_IDLE_BYTES
        ):
            _engines.pop(next(iter(held)), None)
    _engines[key] = engine
    return engine


def _kind_of(f: Any) -> Hashable:
    """Equal for functions that have one definition, whatever they close over or are bound to."""
    if isinstance(f, types.FunctionType) and not hasattr(f, "__wrapped__"):
        return id(f.__code__)
    if isinstance(f, types.MethodType):
        return (_kind_of(f.__func__),)
    if type(f) is functools.partial:
        return _kind_of(f.func), len(f.args), tuple(f.keywords)
    return id(f)
