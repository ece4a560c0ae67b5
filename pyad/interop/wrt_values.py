"""The arguments of `f`, with other values in the parts that `wrt` names."""

import os
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from pyad.call.arguments.containers import with_replaced
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.errors import UnsupportedError
from pyad.params import Params
from pyad.support.interrupts import with_cleanup
from pyad.support.pytree import Path, follow, map_with_paths, walk

_T = TypeVar("_T")

# A new value really goes into the user's object for a while, so that `f` finds it there by any
# route: a bound method, or a member's reference to its parent. Such calls hold a lock. Plain
# containers are copied instead, since JAX may call from another thread while the user goes on.
_lock = threading.RLock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class WrtValues:
    """The arguments as a function of `wrt`, whose structure is `tree` and leaves are `given`."""

    def __init__(self, spec: PrepSpec, args: tuple[Any, ...]) -> None:
        self.tree, self._spec, self._args = spec.wrt_tree(args), spec, args
        values, paths = unwrapped(args), [leaf.path for leaf in self.tree.leaves]
        self.params = spec.wrt if isinstance(spec.wrt, Params) else None
        self.given = list(self.params or (follow(values, path) for path in paths))
        self._orders: list[Any] = [
            "F" if np.asarray(given).flags.fnc else "C" for given in self.given
        ]
        self._contexts = [
            leaf
            for path, leaf in walk(values)
            if isinstance(leaf, np.ndarray) and path not in paths
        ]
        holders = [follow(values, path[:k]) for path in paths for k in range(1, len(path))]
        self._is_shared = not all(map(_is_plain, holders))

    def conformed(self, values: Sequence[Any]) -> list[np.ndarray]:
        """Arrays in the layout that was prepared, and apart from all others. Few are copies."""
        arrays: list[np.ndarray] = []
        for value, leaf, order in zip(values, self.tree.leaves, self._orders, strict=True):
            array = np.require(value, leaf.layout.dtype, [order, "A", "E"])
            if any(np.may_share_memory(array, other) for other in (*self._contexts, *arrays)):
                array = array.copy("K")
            arrays.append(array if array.flags.writeable else _seemingly_writeable(array))
        return arrays

    def call(self, job: Callable[[tuple[Any, ...]], _T], values: Sequence[Any]) -> _T:
        """Give `job(args)`, for the arguments with these values as the leaves of `wrt`."""
        arrays = self.conformed(values)
        if self.params is not None:
            with _lock:
                return _with_contents(self.params, arrays, lambda: job(self._args))
        leaves = self._by_path(arrays)
        if not self._is_shared:
            return with_replaced(self._own_arguments(), leaves, job)

        def checked(args: tuple[Any, ...]) -> _T:
            self._require_separate(unwrapped(args), leaves)
            return job(args)

        with _lock:
            # Of two paths through one container, the first gets the derivative, and so must win.
            return with_replaced(self._args, dict(reversed(leaves.items())), checked)

    def structured(self, arrays: Sequence[np.ndarray]) -> Any:
        """A copy of the parts that `wrt` names, with these leaves."""
        wrt = self._spec.wrt
        if isinstance(wrt, Params):
            return self.tree.holding(arrays)
        leaves, values = self._by_path(arrays), unwrapped(self._args)
        return wrt.pack(
            [map_with_paths(follow(values, path), leaves.get, path) for path in wrt.paths]
        )

    def _own_arguments(self) -> tuple[Any, ...]:
        """The arguments, with copies of the containers that hold the leaves of `wrt`."""
        copies: dict[Path, Any] = {
            root: map_with_paths(
                follow(unwrapped(self._args), root),
                lambda _, leaf: leaf,
                is_leaf=lambda value: not _is_plain(value),
            )
            for root in {leaf.path[:1] for leaf in self.tree.leaves if len(leaf.path) > 1}
        }
        return with_replaced(self._args, copies, lambda args: args) if copies else self._args

    def _by_path(self, arrays: Sequence[np.ndarray]) -> dict[Any, Any]:
        return {
            leaf.path: leaf.scalar(array[()]) if leaf.scalar else array
            for leaf, array in zip(self.tree.leaves, arrays, strict=True)
        }

    def _require_separate(self, values: tuple[Any, ...], leaves: dict[Any, Any]) -> None:
        for path, leaf in leaves.items():
            found = follow(values, path)
            if found is not leaf and not any(
                other[0] == path[0] and leaves[other] is found for other in leaves
            ):
                raise UnsupportedError(
                    f"`{self._spec.parameters.spell(path)}` can't have a value of its own, for "
                    "another argument in `wrt` holds the same object.\nPass a copy for one of them."
                )


def _is_plain(container: object) -> bool:
    return isinstance(container, tuple) or type(container) in (list, dict)


def _with_contents(params: Params, arrays: Sequence[np.ndarray], job: Callable[[], _T]) -> _T:
    originals = [param.copy() for param in params]
    # A value may be the memory of another parameter, as when the two are swapped.
    values = [array.copy() for array in arrays]

    def fill(contents: Sequence[np.ndarray]) -> None:
        for param, array in zip(params, contents, strict=True):
            param[...] = array

    def run() -> _T:
        fill(values)
        return job()

    return with_cleanup(run, lambda: fill(originals))


def _seemingly_writeable(array: np.ndarray) -> np.ndarray:
    """A view that `f` may write. Its writes go to the arena, and these calls never commit them."""
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, base=array))
