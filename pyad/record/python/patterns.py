"""The patterns of `match`, tried through the hooks. Whether one matches may be a traced bool."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pyad.record.python import attributes, operators
from pyad.record.syntax.scopes import bound_names
from pyad.recording.sources import ABSENT
from pyad.support import trace_rules
from pyad.tracing import Array, Scalar, concrete
from pyad.tracing.subclass_arrays import SubclassArray

if TYPE_CHECKING:
    from pyad.record.state.context import RecordingContext

# The flags of a class by which Python matches.
_SEQUENCE, _MAPPING, _MATCHES_SELF = 1 << 5, 1 << 6, 1 << 22


def _is_inert(value: object) -> bool:
    """Whether looking at `value` can't fail or show, so that it may be done on every path."""
    return type(value) in trace_rules.ATOMS or isinstance(value, Scalar | tuple | list | dict)


class Matcher:
    """A matcher for one pattern, whose expressions are positions among the thunks in `values`."""

    def __init__(self, context: RecordingContext, values: Sequence[Callable[[], Any]]) -> None:
        self.context = context
        self.hooks = context.hooks
        self.values = values
        self.captured: dict[str | None, Any] = {}

    def matches(self, pattern: Any, subject: object) -> Any:
        """Whether `subject` matches: a bool, or a traced one."""
        match pattern:
            case ast.MatchValue():
                return self._compare("eq", subject, self._value(pattern.value))
            case ast.MatchSingleton():
                return self._compare("is", subject, pattern.value)
            case ast.MatchAs() | ast.MatchStar():
                self.captured[pattern.name] = subject
                inner = getattr(pattern, "pattern", None)
                return inner is None or self.matches(inner, subject)
            case ast.MatchOr():
                return self._any(pattern, subject)
            case ast.MatchSequence():
                return self._sequence(pattern.patterns, subject)
            case ast.MatchMapping():
                return self._mapping(pattern, subject)
        return self._instance(pattern, subject)

    def _value(self, position: Any) -> Any:
        return self.values[position]()

    def _compare(self, name: str, a: object, b: object) -> Any:
        return operators.condition(self.context, self.hooks.compare(name, a, b))

    def _decided(self, holds: object) -> bool:
        self.context.locate()
        return bool(concrete(holds, "the rest of a pattern depends on whether this part matches"))

    def _has_flag(self, subject: object, flag: int) -> bool:
        subject = self.hooks.plain(subject)
        # From NumPy 2.5, an array matches as a sequence.
        kind = subject.pytype if isinstance(subject, Array | SubclassArray) else type(subject)
        return bool(kind.__flags__ & flag)

    def _all(self, patterns: Iterable[Any], subjects: Iterable[Any], holds: Any = True) -> Any:
        for pattern, subject in zip(patterns, subjects, strict=True):
            if not _is_inert(subject) and not isinstance(pattern, ast.MatchAs):
                holds = self._decided(holds)
            if holds is False or (found := self.matches(pattern, subject)) is False:
                return False
            holds &= found
        return holds

    def _any(self, pattern: ast.MatchOr, subject: object) -> Any:
        holds: Any = False
        for option in pattern.patterns:
            found = self.matches(option, subject)
            if not _is_inert(subject) or bound_names([pattern]):
                found = self._decided(found)
            if found is True:
                return True
            holds |= found
        return holds

    def _sequence(self, patterns: list[Any], subject: object) -> Any:
        if not self._has_flag(subject, _SEQUENCE):
            return False
        count = len(patterns)
        star = next((k for k, p in enumerate(patterns) if isinstance(p, ast.MatchStar)), None)
        length = self.hooks.call(len)(subject)
        if not self._decided(length == count if star is None else length >= count - 1):
            return False
        if star is not None and patterns[star].name is None:
            used = [k for k in range(count) if k != star]
            indices = (k if k < star else length - count + k for k in used)
            return self._all(
                (patterns[k] for k in used), (self.hooks.item(subject, k) for k in indices)
            )
        items = list(self.hooks.iterate(subject))
        if star is not None:
            middle = slice(star, len(items) - count + star + 1)
            items[middle] = [self.hooks.new(items[middle])]
        return self._all(patterns, items)

    def _mapping(self, pattern: ast.MatchMapping, subject: object) -> Any:
        if not self._has_flag(subject, _MAPPING):
            return False
        keys = [self.hooks.key(self._value(position)) for position in pattern.keys]
        if len(set(keys)) < len(keys):
            raise ValueError("mapping pattern checks duplicate key")
        missing, items = object(), []
        for key in keys:
            items.append(self.hooks.call(self.hooks.attribute(subject, "get"))(key, missing))
            if items[-1] is missing:
                return False
        if pattern.rest:
            rest = {k: v for k, v in self.hooks.mapping(subject).items() if k not in keys}
            self.captured[pattern.rest] = self.hooks.new(rest)
        return self._all(pattern.patterns, items)

    def _instance(self, pattern: ast.MatchClass, subject: object) -> Any:
        kind, count = self._value(pattern.cls), len(pattern.patterns)
        if not isinstance(kind, type):
            raise TypeError("called match pattern must be a type")
        holds = self.hooks.call(isinstance)(subject, kind)
        if holds is False:
            return False
        items, names = [], attributes.lookup(self.context, kind, "__match_args__") if count else ()
        if names is ABSENT:
            items, names = [subject] * bool(kind.__flags__ & _MATCHES_SELF), ()
        if count > (most := len(items) + len(names)):
            raise TypeError(
                f"{kind.__name__}() accepts {most} positional sub-pattern{'s' * (most != 1)} "
                f"({count} given)"
            )
        names = [*names[:count], *pattern.kwd_attrs]
        if len(set(names)) < len(names):
            raise TypeError(f"{kind.__name__}() got multiple sub-patterns for an attribute")
        missing = object()
        for name in names:
            items.append(self.hooks.call(getattr)(subject, name, missing))
            if items[-1] is missing:
                return False
        return self._all([*pattern.patterns, *pattern.kwd_patterns], items, holds)
