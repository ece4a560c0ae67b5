"""Numbers that a staged loop looks up in a dict, a set or a list, as in `if t in observed`."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from pyad.record.control_flow import dynamic_index
from pyad.record.control_flow.promotion import kind_of
from pyad.record.state.context import RecordingContext
from pyad.tracing import Scalar
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.elements import real
from pyad.tracing.mixed import is_mixed
from pyad.tracing.scalars import DTYPES

_EXACT = 2**53  # Below it, ints and floats compare alike as floats.


class Match(NamedTuple):
    """Whether a number is among some keys, and the first place where it is. That is a valid one."""

    is_found: Scalar
    place: Scalar


def varies(context: RecordingContext, key: Any) -> bool:
    """Whether `key` is a number that is better searched for at run time than guarded.

    A differentiated one is not: the dict may be a cache, whose values would lack its derivative.
    """
    is_number = type(key) is Scalar and _kind(key) and not is_mixed(key)
    return bool(is_number and dynamic_index.is_worthwhile(context, key)) and not is_ever_active(key)


def search(context: RecordingContext, members: Collection[Any], key: Scalar) -> Match | None:
    """The match of a `key` that `varies`, unless the members are more than plain numbers."""
    keys = list(members)
    kinds = {*map(_kind, keys)}
    if not keys or None in kinds or any(map(is_mixed, keys)):
        return None
    if not all(type(k) is Scalar or abs(k) < _EXACT for k in keys):
        return None
    kind = float if float in kinds or _kind(key) is float else int
    context.locate()
    call = context.hooks.call
    if Scalar in map(type, keys):
        table = dynamic_index.table(context, keys, kind)
        place = index = call(np.argmax)(table == key)
    else:
        order = sorted(range(len(keys)), key=keys.__getitem__)
        table = dynamic_index.table(context, [keys[k] for k in order], kind)
        place = call(np.minimum)(call(np.searchsorted)(table, key), len(keys) - 1)
        index = dynamic_index.table(context, order, int)[place]
    is_found, trace = table[place] == key, context.trace
    return Match(Scalar.fixed(trace, is_found.expr, bool), Scalar.fixed(trace, index.expr, int))


def value_at(context: RecordingContext, mapping: dict[Any, Any], key: Scalar, *default: Any) -> Any:
    """`mapping[key]`, or its `get`, for a `key` that `varies`. None if the key has to be known."""
    context.external.open(mapping)
    if not (match := search(context, mapping, key)):
        return None
    index = match.place
    if default:
        index = len(mapping) + match.is_found * (index - len(mapping))
    found = dynamic_index.item(context, [*mapping.values(), *default], index)
    if found is not None and not default:
        context.trace.require(real(match.is_found.expr), KeyError, "a key is in the dict")
    return found


def _kind(number: object) -> type | None:
    """int or float, for a number that compares as Python's own do."""
    dtype = DTYPES.get(kind_of(number))  # type: ignore[arg-type]
    if dtype is None:
        return None
    return int if dtype.kind == "i" else float if dtype == np.float64 else None
