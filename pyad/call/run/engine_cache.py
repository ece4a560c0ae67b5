"""The process-wide caches that serve one-shot operators and unpickled preps."""

import functools
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.plans import Derive
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.variant_cache import VariantCache
from pyad.call.run.engine import Engine
from pyad.options import OptionKeywords
from pyad.params import Params

_T = TypeVar("_T")
_MOST_ENTRIES, _MOST_IDLE_BYTES = 32, 2**28

# The most recently used come last. Each keeps its first function alive, and so its key's ids valid.
# There is no lock for a fork to leave held: threads that race at worst record twice.
_engines: dict[Hashable, Engine] = {}
_variant_caches: dict[Hashable, VariantCache] = {}


def one_shot_engine(
    derive: Derive,
    f: Callable[..., Any],
    args: Sequence[Any],
    outputs: Selector | Default,
    wrt: Selector | Params | None,
    options: OptionKeywords,
) -> Engine:
    """The recent engine for the spec that `PrepSpec.of` makes of these."""
    key = derive, len(args), selection_key(outputs, wrt, options)
    return recent_engine(f, key, lambda: PrepSpec.of(derive, f, args, outputs, wrt, options))


def selection_key(
    outputs: Selector | Default, wrt: Selector | Params | None, options: OptionKeywords
) -> Hashable:
    return wrt if isinstance(wrt, Params) else repr(wrt), repr((outputs, options))


def recent_engine(
    f: Callable[..., Any], key: Hashable, make_spec: Callable[[], PrepSpec]
) -> Engine:
    """The engine that served `key` and a function like `f` before, or a new one.

    Its calls take the function as their last argument.
    """
    key = _kind_of(f), key
    if key not in _engines:
        while (held := _engines.copy()) and _held_bytes(held.values()) > _MOST_IDLE_BYTES:
            _engines.pop(next(iter(held)), None)
    return _remembered(_engines, key, lambda: Engine(make_spec().one_shot()))


def withdrawn(engine: Engine) -> Engine:
    """For the caller alone: `engine`, whose place here a copy takes, or a copy if it has none."""
    for key, held in _engines.copy().items():
        if held is engine:
            _engines[key] = engine.copy()
            return engine
    return engine.copy()


def recent_variant_cache(key: Hashable, make: Callable[[], VariantCache]) -> VariantCache:
    """What the preps that were unpickled from one recipe share."""
    return _remembered(_variant_caches, key, make)


def _remembered(table: dict[Hashable, _T], key: Hashable, make: Callable[[], _T]) -> _T:
    found = table.setdefault(key, table.pop(key, None) or make())
    for oldest in list(table)[:-_MOST_ENTRIES]:
        table.pop(oldest, None)
    return found


def _held_bytes(engines: Iterable[Engine]) -> int:
    return sum(engine.workspace.bytes for engine in engines)


def _kind_of(f: object) -> Hashable:
    """Equal for functions that have one definition, whatever they close over or are bound to."""
    if isinstance(f, types.FunctionType) and not hasattr(f, "__wrapped__"):
        return id(f.__code__)
    if isinstance(f, types.MethodType):
        return (_kind_of(f.__func__),)
    if type(f) is functools.partial:
        return _kind_of(f.func), len(f.args), tuple(f.keywords)
    return id(f)
