"""From the result of `grad` to its recipe, and back."""

import pickle
import sys
from typing import Any

from pyad.operators.grad import GradientFunction, Settings
from pyad.params import Params
from pyad.pickling import environment, substitutes
from pyad.record.syntax.source import lend_source


def goes_by_name(function: GradientFunction) -> bool:
    """Whether a decorator gave it a name, which the other process will have too."""
    is_by_value = function.__module__ == "__main__" and "cloudpickle" in sys.modules
    return environment.has_name(function) and not is_by_value


def recipe_of(function: GradientFunction) -> dict[str, Any]:
    f, settings = function.__wrapped__, function._settings
    if isinstance(settings.wrt, Params):
        raise pickle.PicklingError(
            f"{function!r} can't be pickled, for its Params might be parted from the arrays that "
            "the function uses.\nPickle the result of pyad.prepare_gradient instead."
        )
    engines = [*function._owned.values(), *function._borrowed.values()]
    variants = [variant for engine in engines for variant in engine.variant_cache.variants]
    recipe: dict[str, Any] = {"function": f}
    if environment.has_name(function):  # `f` has lost its name to it, so `pickle` can't store `f`
        recipe = {"pickled function": sys.modules["cloudpickle"].dumps(f)}
    return recipe | {
        "operator": "grad",
        "wrt": settings.wrt,
        "has_aux": settings.has_aux,
        "value": settings.gives_value,
        "options": dict(settings.options),
        "sources": environment.sources_of(f, variants),
        "rules": environment.rules_of(f, variants),
        "substitutes": substitutes.substitutes_of(f, variants),
    }


def follow_recipe(function: GradientFunction, recipe: dict[str, Any]) -> None:
    f = recipe["function"] if "function" in recipe else pickle.loads(recipe["pickled function"])
    for text in recipe["sources"]:
        lend_source(text)
    environment.adopt_rules(recipe["rules"])
    substitutes.adopt_substitutes(recipe["substitutes"], f)
    settings = Settings(recipe["wrt"], recipe["has_aux"], recipe["value"], recipe["options"])
    GradientFunction.__init__(function, f, settings)
