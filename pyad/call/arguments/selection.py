"""`outputs` and `wrt`: from positions, names and paths to the parts of the arguments."""

import ast
import enum
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from pyad.errors import PreparationMismatchError
from pyad.options import is_integer, suggestion
from pyad.params import Params
from pyad.recording.sources import SourceLine
from pyad.support.convention import (
    Convention,
    Route,
    decorator_that_may_set,
    route_to_default,
    route_to_receiver,
    signature_of,
)
from pyad.support.pytree import Path, Step, follow, members, spell

RETURN: Final = "return"

Selector: TypeAlias = int | str | tuple[int | str, ...]


class Default(enum.Enum):
    """A sentinel for an option that was not given."""

    OUTPUTS = enum.auto()

    def __repr__(self) -> str:
        return "<default>"


@dataclass(frozen=True)
class Selection:
    """The parts that `outputs` or `wrt` names, as paths from a position or from `RETURN`."""

    paths: tuple[Path, ...]
    several: bool
    """Whether they were given as a tuple, so that the matching values are tuples too."""

    @property
    def roots(self) -> list[Any]:
        return [path[0].key for path in self.paths]

    def pack(self, values: Sequence[Any]) -> Any:
        return tuple(values) if self.several else values[0]


@dataclass(frozen=True)
class Parameters:
    """The name of a function, and those of the arguments in a call of it.

    Attributes
    ----------
    implied
        How many of the last are selected though the user doesn't pass them: parameters that are
        left at their defaults, and then `self`.
    declared
        The names of the function's positional parameters.
    """

    function: str
    names: tuple[str, ...]
    convention: Convention = Convention()
    implied: int = 0
    declared: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        f: Callable[..., Any],
        count: int,
        keywords: tuple[str, ...] = (),
        selectors: Iterable[object] = (),
    ) -> "Parameters":
        """For a call with `count` arguments, of which the last go by these `keywords`."""
        try:
            signature = list(signature_of(f).parameters.values())
        except (TypeError, ValueError):
            signature = []
        declared = tuple(p.name for p in signature if p.kind <= p.POSITIONAL_OR_KEYWORD)
        rest = next((p.name for p in signature if p.kind is p.VAR_POSITIONAL), "args")
        count -= len(keywords)
        positional = (*declared[:count], *(f"{rest}[{k}]" for k in range(count - len(declared))))
        absent = [n for n in _roots(selectors, declared) if n not in (*positional, *keywords)]
        defaults = tuple(name for name in absent if route_to_default(f, name))
        for name in defaults:
            if wrapper := decorator_that_may_set(f, name):
                raise ValueError(
                    f"`{name}` is left at its default, but a decorator of `{name_of(f)}` "
                    f"(`{wrapper.__code__.co_qualname}`) may give it another value.\n"
                    f"Pass `{name}` in the call, or bind it with functools.partial."
                )
        found = route_to_receiver(f) if absent else None
        receiver = found[0] if found and found[0] in absent else None
        convention = Convention(keywords + defaults, receiver)
        implied = len(convention.names) - len(keywords)
        return cls(name_of(f), positional + convention.names, convention, implied, declared)

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the arguments that the user passes."""
        return self.names[: len(self.names) - self.implied]

    def implied_routes(self, f: Callable[..., Any]) -> list[Route]:
        """The way from `f` to each of the implied arguments."""
        routes = []
        for name in self.names[len(self.given) :]:
            found = route_to_receiver(f) if name == self.convention.receiver else None
            route = found[1] if found else route_to_default(f, name)
            if route is None:
                raise PreparationMismatchError(
                    f"`{name}` is no longer a default of `{self.function}`.\nPrepare again."
                )
            routes.append(route)
        return routes

    def spell(self, path: Path) -> str:
        root = path[0].key
        return spell(f"{self.function}(...)" if root == RETURN else self.names[root], path[1:])

    def require_count(self, count: int) -> None:
        if count != len(self.names):
            raise PreparationMismatchError(
                f"`{self.function}` was prepared with the {len(self.given)} arguments "
                f"({', '.join(self.given)}), but this call has {count - self.implied}.\n"
                "Pass the function's own arguments by position, and pyad's by keyword."
            )

    def outputs(self, selector: Selector) -> Selection:
        parts = tuple(
            (Step("item", RETURN if one == RETURN else self._position(one, "outputs")),)
            for one in _listed(selector, "outputs")
        )
        if len(set(parts)) < len(parts):
            raise ValueError(f"`outputs={selector!r}` names one output twice.")
        return Selection(parts, isinstance(selector, tuple))

    def wrt(self, selector: Selector | Params, args: Sequence[Any]) -> Selection | Params:
        if isinstance(selector, Params):
            return selector
        parts = tuple(self._path(one, args) for one in _listed(selector, "wrt"))
        if any(a[: len(b)] == b for a, b in itertools.permutations(parts, 2)):
            raise ValueError(f"`wrt={selector!r}` names one input twice.")
        return Selection(parts, isinstance(selector, tuple))

    def _position(self, one: int | str, option: str) -> int:
        count = len(self.names) - len(self.convention.names)
        if not isinstance(one, str) and -count <= one < count:
            return int(one) % count
        if (name := _name_at(one, self.declared)) in self.names:
            return self.names.index(name)
        hint = ' If the result is the returned value, pass outputs="return".'
        if option == "wrt" and (one, count) != (1, 1):
            hint = ""
        if isinstance(one, str):
            hint = suggestion(one, [*self.names, *self.declared]) or hint
        raise ValueError(
            f"`{option}` names {one!r}, which is not an argument in this call of "
            f"{self.function}({', '.join(self.given)}).{hint}"
        )

    def _path(self, one: int | str, args: Sequence[Any]) -> Path:
        if not isinstance(one, str) or one in self.names:
            return (Step("item", self._position(one, "wrt")),)
        root = next((n for n in self.names if one.startswith((f"{n}.", f"{n}["))), one)
        path: Path = (Step("item", self._position(root, "wrt")),)
        rest = one[len(root) :]
        while rest:
            match = _STEP.match(rest)
            step = match and _step_into(follow(args, path), match)
            if not match or not step:
                raise ValueError(
                    f"`wrt` names {one!r}, but `{self.spell(path)}` holds no member "
                    f"`{match[0] if match else rest}`. Name a stored field, key or position."
                )
            path, rest = (*path, step), rest[match.end() :]
        return path


def _name_at(one: int | str, declared: Sequence[str]) -> str:
    if isinstance(one, str):
        return one
    return declared[one] if 0 <= one < len(declared) else ""


def _roots(selectors: Iterable[object], declared: Sequence[str]) -> list[str]:
    """The parameters that these values of `outputs` and `wrt` start from."""
    listed = [one for s in selectors for one in (s if isinstance(s, tuple) else (s,))]
    names = (_name_at(one, declared) for one in listed if isinstance(one, str) or is_integer(one))
    roots = dict.fromkeys(re.split(r"[.\[]", name)[0] for name in names)
    return [root for root in roots if root not in ("", RETURN)]


def by_root(args: Sequence[Any], returned: object) -> dict[Any, Any]:
    """What the paths of a selection start from."""
    return dict(zip((RETURN, *range(len(args))), (returned, *args), strict=True))


def name_of(f: object) -> str:
    while isinstance(f, functools.partial):
        f = f.func
    return str(getattr(f, "__name__", type(f).__name__))


def place_of(f: object) -> SourceLine:
    """Where `f` is defined."""
    while isinstance(f, functools.partial):
        f = f.func
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    return SourceLine(code.co_filename, code.co_firstlineno) if code else SourceLine("<unknown>", 0)


_STEP = re.compile(r"""\.(?P<name>\w+)|\[(?P<key>-?\d+|'[^'\\]*'|"[^"\\]*")\]""")


def _step_into(container: Any, match: re.Match[str]) -> Step | None:
    """`.name` also reaches a dict's key, a namedtuple's field and a position."""
    key = match["name"] or ast.literal_eval(match["key"])
    if isinstance(container, tuple | list):
        if key in getattr(container, "_fields", ()):
            key = container._fields.index(key)  # type: ignore[union-attr]
        elif isinstance(key, int) or key.isdecimal():
            key = int(key) + (len(container) if int(key) < 0 else 0)
    return next((step for step, _ in members(container) or () if step.key == key), None)


def _listed(selector: object, option: str) -> tuple[int | str, ...]:
    listed = selector if isinstance(selector, tuple) else (selector,)
    if not listed or not all(isinstance(one, str) or is_integer(one) for one in listed):
        raise TypeError(
            f"`{option}` takes a position, a name, or a tuple of one or more, not {selector!r}."
        )
    return listed
