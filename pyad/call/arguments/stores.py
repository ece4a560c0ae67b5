"""The stores of a call to the caller's objects, which are made all together or not at all."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Store, Target, put


def store_all_or_none(stores: Sequence[tuple[Store, Any, Any]]) -> None:
    """Make each store, with its owner and value. If Ctrl-C lands among them, undo them all."""
    undos = [_undoing(store, owner) for store, owner, _ in stores]
    try:
        for store, owner, value in stores:
            store.apply(owner, value)
    except BaseException:
        for undo in reversed(undos):
            undo()
        raise


def _undoing(store: Store, owner: Any) -> Callable[[], object]:
    """What puts back the part of `owner` that `store` would change, whether or not it has."""
    target, key = store.target, store.key
    if target is Target.END:
        return functools.partial(list.__delitem__, owner, slice(list.__len__(owner), None))
    if target is Target.CONTENTS:
        contents = list(owner.items() if isinstance(owner, dict) else owner)
        return functools.partial(put, target, owner, None, contents)
    if target is Target.CELL and key is not None:
        owner, key = owner.__closure__[key], None
    slot = Slot(target, owner, key)
    return functools.partial(slot.put, slot.get())
