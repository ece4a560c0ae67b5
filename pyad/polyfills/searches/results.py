"""The result objects of searches, and the derivatives that a user may give one."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from pyad.library.implicit.results import is_text, text_of
from pyad.library.implicit.scipy_calls import callback
from pyad.polyfills import CannotPolyfill, Function, speculation_failed
from pyad.polyfills.root_derivatives import with_arguments


class Found(SimpleNamespace):
    """A search's result. Like SciPy's, its fields are both attributes and items.

    A string is looked up only when it is used, since it is fixed under a guard.
    """

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(**{k: x for k, x in fields.items() if x is not None and not is_text(x)})
        self._texts = {name: x for name, x in fields.items() if is_text(x)}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._texts:
            raise AttributeError(name)
        return text_of(self._texts[name])

    def keys(self) -> list[str]:
        return [name for name in (*vars(self), *self._texts) if not name.startswith("_")]

    def __contains__(self, name: str) -> bool:
        return name in self.keys()

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: object = None) -> Any:
        return getattr(self, name, default)


class PartlyFound(Found):
    """The result of a polyfill's own search. To use a field that it lacks has SciPy search."""

    def __init__(self, site: object, lacks: Iterable[str], **fields: Any) -> None:
        super().__init__(fields)
        self._site, self._lacks = site, tuple(lacks)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._lacks:
            speculation_failed(self._site)
        raise AttributeError(name)


def optional_callback(function: Any, args: object, *like: Any) -> Any:
    """A callback for a derivative that the user gives as a function. Else it is a setting."""
    if isinstance(function, str) and function == "cs":
        raise CannotPolyfill("a solver that takes complex steps")
    if not callable(function):
        return function
    given: Function = with_arguments(function, args)
    return callback(lambda *own: _dense(given(*own)), *like)


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)
