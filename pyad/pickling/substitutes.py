"""The substitutes that a prep uses, as part of its recipe.

An original is known by identity, and often can't be pickled, as a ctypes function can't. So the
recipe has the way to it from a module, where there is one.
"""

import contextlib
import importlib
import pickle
import sys
from collections.abc import Sequence
from types import MethodType
from typing import Any

from pyad.call.plan.variant import Variant
from pyad.operators.substitution import substitute
from pyad.pickling import environment
from pyad.pickling.environment import Route
from pyad.recording.sources import Accessor, take
from pyad.support.rule_table import SUBSTITUTES
from pyad.support.trace_rules import real_name


def substitutes_of(f: object, variants: Sequence[Variant]) -> list[dict[str, Any]]:
    """The substitutes that `f` has used, or might on another path."""
    entries: list[dict[str, Any]] = []
    roots, pending = [f], list(SUBSTITUTES)
    while pending:  # A replacement may call other originals.
        is_used = environment.use_test(roots, variants)
        if not (used := [original for original in pending if is_used(original)]):
            break
        pending = [original for original in pending if not any(original is x for x in used)]
        roots += [SUBSTITUTES[original][-1].replacement for original in used]
        entries += [_entry(original, variants) for original in used]
    return entries


def _entry(original: Any, variants: Sequence[Variant]) -> dict[str, Any]:
    replacement = SUBSTITUTES[original][-1].replacement
    is_bound = type(original) is MethodType
    thing = original.__self__ if is_bound else original
    route = (
        _route_by_name(thing) or environment.route_to(thing, variants) or _route_by_search(thing)
    )
    entry = {
        "register": substitute,  # A pyad that lacks it must fail, and not ignore the entry.
        "name": real_name(original),
        "route": route,
        "method": original.__name__ if is_bound else None,
        "module": getattr(replacement, "__module__", None),
        "replacement": environment.pickled_apart(replacement),
    }
    is_by_value = route is None or route[0] == "__main__"
    if is_by_value and _pickles_with_the_prep(original):
        entry["callable"] = original
    return entry


def _pickles_with_the_prep(original: object) -> bool:
    """Only cloudpickle can take a local function, and then only one that takes `f` is in use."""
    return environment.pickled_apart(original) is not None and (
        "cloudpickle" in sys.modules or environment.has_name(original)
    )


def _route_by_name(original: Any) -> Route | None:
    if not environment.has_name(original):
        return None
    first, *rest = getattr(original, "__qualname__", original.__name__).split(".")
    return original.__module__, [("key", first), *(("class attribute", name) for name in rest)]


def _route_by_search(original: object) -> Route | None:
    for name, module in sys.modules.copy().items():
        if isinstance(namespace := take(Accessor.ATTRIBUTE, module, "__dict__"), dict):
            for key, value in namespace.copy().items():
                if value is original:
                    return name, [("key", key)]
    return None


def adopt_substitutes(entries: list[dict[str, Any]], f: object) -> None:
    for entry in entries:
        for module in entry["module"], entry["route"] and entry["route"][0]:
            if module and module != "__main__":
                with contextlib.suppress(ImportError):  # what it defines may have come by value
                    importlib.import_module(module)
        found = environment.follow_route(entry["route"], f) if entry["route"] else None
        found = found.__func__ if type(found) is staticmethod else found
        found = getattr(found, entry["method"], None) if entry["method"] else found
        originals = [x for x in (found, entry.get("callable")) if callable(x)]
        missing = [original for original in originals if original not in SUBSTITUTES]
        is_lost = not originals and entry["name"] not in map(real_name, SUBSTITUTES)
        if is_lost or (missing and entry["replacement"] is None):
            raise pickle.UnpicklingError(
                f"This prep uses a substitute for `{entry['name']}` that could not be pickled, and "
                "this process has none.\nCall pyad.substitute here first, or in a module that both "
                "import."
            )
        for original in missing:
            entry["register"](original, pickle.loads(entry["replacement"]))
