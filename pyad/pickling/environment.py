"""What a recording needs that pickling `f` leaves behind: source text, rules, and `Params`.

Without them another process would unroll every loop, or else give another derivative.
"""

import ast
import collections
import contextlib
import functools
import importlib
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from pyad.call.arguments.selection import name_of
from pyad.call.plan.variant import Variant
from pyad.operators.rules import forward_rule, rule
from pyad.params import Params
from pyad.record.foreign.reachability import Reach
from pyad.record.python.functions import is_module_namespace
from pyad.record.syntax.source import texts_defining
from pyad.recording.sources import ABSENT, NO_PARENT, Accessor, GuardKind, take
from pyad.support.rule_table import RULES, SUBSTITUTES

Route: TypeAlias = tuple[str, list[tuple[str, Any]]]
"""A module's name, and the steps from its globals to an object."""

_STEPS = {
    Accessor.DICT_ITEM: "key",
    Accessor.ITEM: "position",
    Accessor.ATTRIBUTE: "attribute",
    Accessor.CLASS_ATTRIBUTE: "class attribute",
    Accessor.CELL: "cell",
}


# Source text


def sources_of(f: object, variants: Sequence[Variant]) -> list[str]:
    """The followed definitions that may be pickled by value, each on its own lines."""
    importable, lines = _importable_files(), collections.defaultdict(set)
    for code in _followed_code(f, variants):
        if code.co_filename not in importable or "<" in code.co_qualname:
            for text in texts_defining(code):
                lines[text].add(code.co_firstlineno)
    return [_excerpt(text, wanted) for text, wanted in lines.items()]


def _importable_files() -> set[Any]:
    cloudpickle = sys.modules.get("cloudpickle")
    by_value = cloudpickle.list_registry_pickle_by_value() if cloudpickle else ()
    prefixes = tuple(f"{name}." for name in ("__main__", "__mp_main__", *by_value))
    spaces = (
        take(Accessor.ATTRIBUTE, module, "__dict__") for module in sys.modules.copy().values()
    )
    return {
        space.get("__file__")
        for space in spaces
        if isinstance(space, dict) and not f"{space.get('__name__')}.".startswith(prefixes)
    }


def _followed_code(f: object, variants: Sequence[Variant]) -> list[types.CodeType]:
    found = [getattr(_plain_function(f), "__code__", None), *_guarded(variants, GuardKind.EQUAL)]
    return [code for code in found if isinstance(code, types.CodeType)]


@functools.lru_cache(maxsize=32)
def _statements(text: str) -> list[range]:
    """The lines of each statement at the top of a file."""
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return []
    starts = [min(n.lineno for n in (s, *getattr(s, "decorator_list", ()))) for s in body]
    return [range(a, (s.end_lineno or a) + 1) for a, s in zip(starts, body, strict=True)]


def _excerpt(text: str, wanted: set[int]) -> str:
    """`text`, blank but for the statements around the `wanted` lines."""
    kept = {n for lines in _statements(text) if not wanted.isdisjoint(lines) for n in lines}
    lines = (line if n in kept else "" for n, line in enumerate(text.split("\n"), 1))
    return "\n".join(lines).rstrip() + "\n"


# Rules


def rules_of(f: object, variants: Sequence[Variant]) -> list[dict[str, Any]]:
    """The rules that `f` has used, or might on another path."""
    is_used = use_test([f, *(SUBSTITUTES[g][-1].replacement for g in SUBSTITUTES)], variants)
    is_by_value = not has_name(_plain_function(f))
    entries = []
    for g in RULES:
        if is_used(g):
            reverse, forward, mutates = RULES[g]
            modules = {getattr(r, "__module__", None) for r in (reverse, forward) if r}
            entry: dict[str, Any] = {"modules": sorted(m for m in modules if m and m != "__main__")}
            if has_name(g) or (is_by_value and isinstance(g, types.FunctionType)):
                entry |= {"callable": g, "rules": pickled_apart((reverse, forward, mutates))}
            entries.append(entry)
    return entries


def use_test(roots: Sequence[object], variants: Sequence[Variant]) -> Callable[[Any], bool]:
    """A test of whether `roots`, of which the first is `f`, may come to call a callable."""
    reach = Reach(*roots, *_guarded(variants, GuardKind.IS), *_guarded(variants, GuardKind.TYPE))
    names = reach.names.union(*(code.co_names for code in _followed_code(roots[0], variants)))

    def is_used(g: Any) -> bool:
        is_shared = has_name(g) or isinstance(g, np.ufunc | types.MethodType)
        return id(g) in reach.things or (is_shared and getattr(g, "__name__", None) in names)

    return is_used


def adopt_rules(entries: list[dict[str, Any]]) -> None:
    for entry in entries:
        for module in entry["modules"]:
            with contextlib.suppress(ImportError):  # its rules may have come by value
                importlib.import_module(module)
        if "callable" not in entry or (g := entry["callable"]) in RULES:
            continue
        if entry["rules"] is None:
            raise pickle.UnpicklingError(
                f"This prep uses a rule for `{name_of(g)}` that could not be pickled, and this "
                "process has none.\nRegister the rule here first, or in a module that both import."
            )
        reverse, forward, mutates = pickle.loads(entry["rules"])
        for register, function in ((rule, reverse), (forward_rule, forward)):
            if function is not None:
                register(g, mutates=mutates)(function)


def pickled_apart(rules: object) -> bytes | None:
    """Rules are pickled apart, so that one which can't be doesn't stop the prep."""
    try:
        return bytes(sys.modules.get("cloudpickle", pickle).dumps(rules))
    except Exception:
        return None


def has_name(thing: object) -> bool:
    """Whether `pickle` would store it as a module and a name."""
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", None)
    found = sys.modules.get(getattr(thing, "__module__", None) or "")
    for part in name.split(".") if isinstance(name, str) else [""]:
        found = getattr(found, part, None)
    return found is thing is not None


# Params


def params_of(params: Params, variants: Sequence[Variant]) -> list[dict[str, Any]]:
    """Each array, with the way to it from a module: a function pickled by name finds that one."""
    return [
        {
            "array": array,
            "route": route_to(array, variants),
            "reached": bool(variants) and variants[0].reaches(array),
        }
        for array in params
    ]


def params_from(entries: list[dict[str, Any]], f: object) -> Params:
    found = [follow_route(entry["route"], f) if entry["route"] else None for entry in entries]
    return Params(
        value if isinstance(value, np.ndarray) else entry["array"]
        for value, entry in zip(found, entries, strict=True)
    )


# Routes


def route_to(thing: object, variants: Sequence[Variant]) -> Route | None:
    """The way by which a recording came to `thing` from a module, if one did."""
    return next(filter(None, (_route(variant, thing) for variant in variants)), None)


def follow_route(route: Route, f: object) -> Any:
    """What is at the end of `route` in this process."""
    (module, steps), own = route, getattr(_plain_function(f), "__globals__", {})
    accesses = {name: access for access, name in _STEPS.items()}
    is_own = own.get("__name__") == module
    value: Any = own if is_own else getattr(sys.modules.get(module), "__dict__", ABSENT)
    with contextlib.suppress(TypeError, AttributeError):  # the module has changed
        for name, key in steps:
            value = take(accesses[name], value, key)
    return value


def _route(variant: Variant, thing: object) -> Route | None:
    sources = variant.recording.sources
    for number, test, expected in sources.guards:
        if test is GuardKind.IS and expected is thing:
            row, steps = sources.entries[number], []
            while row.parent != NO_PARENT and row.access in _STEPS:
                steps.append((_STEPS[row.access], row.key))
                row = sources.entries[row.parent]
            if isinstance(row.key, dict) and is_module_namespace(row.key):
                return row.key["__name__"], steps[::-1]
    return None


def _guarded(variants: Sequence[Variant], test: GuardKind) -> list[Any]:
    guards = (guard for variant in variants for guard in variant.recording.sources.guards)
    return [guard.expected for guard in guards if guard.test is test]


def _plain_function(f: object) -> Any:
    """The function that a partial, a method or a callable object runs."""
    while isinstance(f, functools.partial | types.MethodType):
        f = f.func if isinstance(f, functools.partial) else f.__func__
    method = take(Accessor.CLASS_ATTRIBUTE, type(f), "__call__")
    return method if isinstance(method, types.FunctionType) else f
