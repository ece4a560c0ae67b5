"""From the result of `grad` or `vmap` to its recipe, and back."""

import pickle
import sys
from typing import Any

from pyad.operators import grad, vmap
from pyad.operators.transformed import TransformedFunction
from pyad.params import Params
from pyad.pickling import environment, substitutes
from pyad.record.syntax.source import lend_source

KINDS = {"grad": grad.GradientFunction, "vmap": vmap.BatchedFunction}


def goes_by_name(function: TransformedFunction[Any]) -> bool:
    """Whether a decorator gave it a name, which the other process will have too."""
    is_by_value = function.__module__ == "__main__" and "cloudpickle" in sys.modules
    return environment.has_name(function) and not is_by_value


def recipe_of(function: TransformedFunction[Any]) -> dict[str, Any]:
    f, settings = function.__wrapped__, function._settings
    engines = [*function._owned.values(), *function._borrowed.values()]
    variants = [variant for engine in engines for variant in engine.variant_cache.variants]
    recipe: dict[str, Any] = {"function": f}
    if environment.has_name(function):  # `f` has lost its name to it, so `pickle` can't store `f`
        recipe = {"pickled function": sys.modules["cloudpickle"].dumps(f)}
    recipe |= _plain_settings(function)
    return recipe | {
        "options": dict(settings.options),
        "sources": environment.sources_of(f, variants),
        "rules": environment.rules_of(f, variants),
        "substitutes": substitutes.substitutes_of(f, variants),
    }


def _plain_settings(function: TransformedFunction[Any]) -> dict[str, Any]:
    settings = function._settings
    if isinstance(settings, vmap.Settings):
        return {"operator": "vmap", "in_axes": settings.in_axes, "out_axes": settings.out_axes}
    if isinstance(settings.wrt, Params):
        raise pickle.PicklingError(
            f"{function!r} can't be pickled, for its Params might be parted from the arrays that "
            "the function uses.\nPickle the result of pyad.prepare_gradient instead."
        )
    return {
        "operator": "grad",
        "wrt": settings.wrt,
        "has_aux": settings.has_aux,
        "value": settings.gives_value,
    }


def _settings_from(recipe: dict[str, Any]) -> grad.Settings | vmap.Settings:
    if recipe["operator"] == "vmap":
        return vmap.Settings(recipe["in_axes"], recipe["out_axes"], recipe["options"])
    return grad.Settings(recipe["wrt"], recipe["has_aux"], recipe["value"], recipe["options"])


def follow_recipe(function: TransformedFunction[Any], recipe: dict[str, Any]) -> None:
    f = recipe["function"] if "function" in recipe else pickle.loads(recipe["pickled function"])
    for text in recipe["sources"]:
        lend_source(text)
    environment.adopt_rules(recipe["rules"])
    substitutes.adopt_substitutes(recipe["substitutes"], f)
    type(function).__init__(function, f, _settings_from(recipe))
