"""The methods of lists and dicts that a staged loop or branch can use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pyad.record import items, lists
from pyad.record.changes import Slot
from pyad.record.python.registry import METHODS
from pyad.recording.reconstruct import Target
from pyad.recording.sources import ABSENT

if TYPE_CHECKING:
    from pyad.record.follower import Follower


def _reverse(follower: Follower, owner: list[Any]) -> None:
    lists.open_list(follower, owner)
    for k, item in enumerate(list.copy(owner)[::-1]):
        follower.store(Slot(Target.ITEM, owner, k), item)


METHODS[list, "append"] = lists.append
METHODS[list, "clear"] = lists.clear
METHODS[list, "reverse"] = _reverse


def _dict_get(follower: Follower, container: Any, key: Any, default: Any = None) -> Any:
    found = follower.outside.read(Slot(Target.DICT_ITEM, container, items.key(follower, key)))
    return default if found is ABSENT else found


def _dict_update(follower: Follower, container: Any, /, *args: Any, **kwargs: Any) -> None:
    for key, value in follower.hooks.call(dict)(*args, **kwargs).items():
        items.put_in_dict(follower, container, key, value)


METHODS[dict, "__setitem__"] = items.put_in_dict
METHODS[dict, "get"] = _dict_get
METHODS[dict, "update"] = _dict_update
