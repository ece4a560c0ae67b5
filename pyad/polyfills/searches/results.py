"""The result objects of searches, and the derivatives that a user may give one."""

from collections.abc import Iterable
from types import NoneType
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from pyad.library.implicit.results import text_of
from pyad.library.implicit.scipy_calls import Text, callback
from pyad.polyfills import CannotPolyfill, Function, Result, speculation_failed
from pyad.polyfills.root_derivatives import with_arguments


class Found(Result):
    """A search's result. A string is looked up only when it is used, since that takes a guard."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(**{k: x for k, x in fields.items() if not isinstance(x, Text | NoneType)})
        self._texts = {name: x for name, x in fields.items() if isinstance(x, Text)}

    @classmethod
    def outside(cls, attributes: dict[str, Any]) -> OptimizeResult:
        texts = {name: text_of(x) for name, x in attributes["_texts"].items()}
        return OptimizeResult({k: x for k, x in attributes.items() if k[0] != "_"} | texts)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._texts:
            raise AttributeError(name)
        return text_of(self._texts[name])

    def keys(self) -> list[str]:
        return [name for name in (*vars(self), *self._texts) if not name.startswith("_")]

    def __contains__(self, name: str) -> bool:
        return name in self.keys()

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
