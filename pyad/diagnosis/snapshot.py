"""Undoing what a run of `f` does to objects, random generators, files and the output streams."""

import builtins
import contextlib
import io
import logging
import operator
import os
import random
import shutil
import tempfile
import threading
import types
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pyad.record.foreign.reachability import Reach
from pyad.record.state.external import contents_of, holds
from pyad.record.state.undo_log import Slot
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT
from pyad.support.pytree import Step, members, node_type

_MOST_REACHED = 100_000


class Snapshot:
    """The present state of all that `values` hold. `restore` writes only what has changed."""

    def __init__(self, values: object) -> None:
        self.arrays: list[tuple[np.ndarray, np.ndarray]] = []
        """The writeable arrays, each with a copy."""
        self._undo: list[Callable[[], object]] = []
        self._seen: dict[int, object] = {}
        self._add(values)

    @classmethod
    def of_reach(cls, f: object, values: object) -> "Snapshot":
        """Also of the globals and cells that the code of `f` names, and the global generators."""
        generators = [vars(np.random.mtrand)["_rand"], vars(random)["_inst"]]
        snapshot = cls((values, generators))
        reach = Reach(f, values, whole_objects=True, most_things=_MOST_REACHED)
        for thing in reach.things.values():
            snapshot._add(thing)
            if type(thing) is types.FunctionType:
                snapshot._keep(*(Slot(Target.CELL, cell) for cell in thing.__closure__ or ()))
        for key, namespace in reach.namespaces.items():
            if key == id(namespace):  # a module's
                snapshot._keep(
                    *(Slot(Target.DICT_ITEM, namespace, n) for n in _named(reach, f, namespace))
                )
            elif isinstance(kind := reach.things.get(key), type):
                names = reach.names & namespace.keys()
                snapshot._keep(*(Slot(Target.ATTRIBUTE, kind, name) for name in names))
        return snapshot

    def restore(self) -> None:
        for undo in reversed(self._undo):
            undo()

    def _keep(self, *slots: Slot) -> None:
        self._undo += [partial(_put_back, slot, slot.get()) for slot in slots]

    def _add(self, value: object) -> None:
        waiting = [value]
        while waiting:
            if id(one := waiting.pop()) not in self._seen:
                self._seen[id(one)] = one
                waiting += self._save(one)

    def _save(self, one: Any) -> list[Any]:
        """Gives what it holds."""
        undo = self._undo
        if isinstance(one, np.ndarray):
            if one.flags.writeable:
                self.arrays.append((one, one.copy()))
                undo.append(partial(_refill_array, *self.arrays[-1]))
            return [*one.flat] if one.dtype == object else [getattr(one, "__dict__", None)]
        if isinstance(one, np.random.Generator):
            return [one.bit_generator]
        if isinstance(one, np.random.BitGenerator):
            undo.append(partial(setattr, one, "state", one.state))
        elif isinstance(one, np.random.RandomState):
            undo.append(partial(one.set_state, one.get_state(legacy=False)))
        elif isinstance(one, random.Random) and not isinstance(one, random.SystemRandom):
            undo.append(partial(one.setstate, one.getstate()))
        elif isinstance(one, bytearray):
            undo.append(partial(operator.setitem, one, slice(None), bytes(one)))
        elif isinstance(one, io.StringIO | io.BytesIO) and not one.closed:
            undo.append(partial(_refill_stream, one, one.getvalue(), one.tell()))
        elif isinstance(one, list | dict | set | deque):
            undo.append(partial(_refill, one, contents := contents_of(one)))
            return [member for _, member in contents] if isinstance(one, dict) else contents
        elif node := node_type(type(one)):
            parts = list(node.children(one))
            undo += [partial(node.put, one, part.number, array) for part, array in parts]
            return [array for _, array in parts]
        elif (inside := members(one)) is not None:
            if not isinstance(one, tuple):
                undo.append(partial(_refill_object, one, dict(inside)))
            return [member for _, member in inside]
        return []


def _named(reach: Reach, f: object, namespace: Any) -> set[str]:
    """The globals to keep. In the module of `f` itself, that includes any that it may create."""
    is_own = namespace is getattr(f, "__globals__", None)
    return reach.names if is_own else reach.names & namespace.keys()


def _put_back(slot: Slot, value: object) -> None:
    if slot.get() is not value:
        slot.put(value)


def _refill_array(array: np.ndarray, copy: np.ndarray) -> None:
    if array.flags.writeable and array.tobytes() != copy.tobytes():
        np.copyto(array, copy)


def _refill_stream(stream: Any, contents: object, position: int) -> None:
    if not stream.closed:
        stream.seek(0)
        stream.truncate(stream.write(contents))
        stream.seek(position)


def _refill(container: object, contents: list[Any]) -> None:
    if not holds(container, contents):
        put(Target.CONTENTS, container, None, contents)


def _refill_object(owner: object, before: dict[Step, Any]) -> None:
    now = dict(members(owner) or ())
    for step, member in (dict.fromkeys(now, ABSENT) | before).items():
        if now.get(step, ABSENT) is not member:
            with contextlib.suppress(AttributeError):  # A property hides the slot.
                put(Target.ATTRIBUTE, owner, step.key, member)


class FileBackups:
    """Copies of the regular files that this thread opens for writing, while it is `watching`."""

    def __init__(self) -> None:
        self._copies: dict[str, str | None] = {}
        """By path. None stands for a file that was not there."""
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """It replaces `open`, which a recording would notice. So it is for plain runs alone."""
        opener, thread = builtins.open, threading.get_ident()

        def watched(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            is_path = isinstance(file, str | bytes | os.PathLike)
            if is_path and set(mode) & set("wax+") and threading.get_ident() == thread:
                self._back_up(os.path.realpath(os.fsdecode(file)))
            return opener(file, mode, *args, **kwargs)

        originals = {module: module.open for module in (builtins, io)}
        try:
            for module in originals:
                vars(module)["open"] = watched
            yield
        finally:
            for module, original in originals.items():
                vars(module)["open"] = original

    def restore(self) -> None:
        for path, copy in self._copies.items():
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(copy, path) if copy else os.remove(path)

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _back_up(self, path: str) -> None:
        is_copying = self._folder and path.startswith(os.path.realpath(self._folder.name))
        if path in self._copies or is_copying:
            return
        if not os.path.lexists(path):
            self._copies[path] = None
        elif os.path.isfile(path) and os.access(path, os.R_OK | os.W_OK):
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="pyad-")
            copy = os.path.join(self._folder.name, str(len(self._copies)))
            self._copies[path] = shutil.copy2(path, copy)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop all that is printed or logged."""
    level = logging.root.manager.disable
    with (
        open(os.devnull, "w", encoding="utf-8") as sink,
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        try:
            logging.disable(logging.CRITICAL)
            yield
        finally:
            logging.disable(level)
