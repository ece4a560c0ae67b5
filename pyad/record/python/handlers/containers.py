"""The methods of lists and dicts that a staged loop or branch can use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyad.record.control_flow import appends, lookups
from pyad.record.python import items, structural_calls
from pyad.record.python.handlers.registry import METHODS
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT
from pyad.tracing.elements import real

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext


def _reverse(context: RecordingContext, owner: list[Any]) -> None:
    appends.open_list(context, owner)
    for k, item in enumerate(list.copy(owner)[::-1]):
        context.store(Slot(Target.ITEM, owner, k), item)


def _index(context: RecordingContext, owner: Any, value: Any, *bounds: object) -> Any:
    if not bounds and type(owner) in (list, tuple) and lookups.varies(context, value):
        if match := lookups.search(context, list(items.iterate(context, owner)), value):
            context.trace.require(real(match.is_found.expr), ValueError, "an item is in the list")
            return match.place
    method = (list if isinstance(owner, list) else tuple).index.__get__(owner)
    return structural_calls.call(context, method, value, *bounds)


METHODS[list, "index"] = METHODS[tuple, "index"] = _index
METHODS[list, "append"] = appends.append
METHODS[list, "clear"] = appends.clear
METHODS[list, "reverse"] = _reverse


def _dict_get(context: RecordingContext, container: Any, key: Any, default: Any = None) -> Any:
    if type(container) is dict and lookups.varies(context, key):
        if (found := lookups.value_at(context, container, key, default)) is not None:
            return found
    found = context.external.read(Slot(Target.DICT_ITEM, container, items.key(context, key)))
    return default if found is ABSENT else found


def _dict_update(context: RecordingContext, container: Any, /, *args: Any, **kwargs: Any) -> None:
    for key, value in context.hooks.call(dict)(*args, **kwargs).items():
        items.put_in_dict(context, container, key, value)


METHODS[dict, "__setitem__"] = items.put_in_dict
METHODS[dict, "get"] = _dict_get
METHODS[dict, "update"] = _dict_update
