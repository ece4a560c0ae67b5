"""From a prep to its recipe, and back."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

from pyad.call.arguments.selection import Parameters, Selection, place_of
from pyad.call.arguments.signature import signature_of
from pyad.call.plan.plans import Derive, primal
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.variant_cache import VariantCache
from pyad.call.run.engine import Engine
from pyad.call.run.engine_cache import recent_variant_cache
from pyad.interop.optimisers import Objective
from pyad.operators import gradients, hessians, jacobians, pullbacks, pushforwards, same_point
from pyad.operators.replay import Preallocated
from pyad.options import Options, parse_options
from pyad.params import Params
from pyad.pickling import environment, snapshots, substitutes
from pyad.pickling.signatures import example_of, free_paths, path_from, plain_path, plain_signature
from pyad.record.syntax.source import lend_source
from pyad.support.convention import Convention


class Operator(NamedTuple):
    """The class of a prep, and the transform behind it."""

    kind: Any
    derive: Derive


OPERATORS = {
    "pullback": Operator(pullbacks.PullbackPrep, pullbacks.derive_pullback),
    "pullback_same_point": Operator(same_point.SamePointPullbackPrep, same_point.derive_same_point),
    "pushforward": Operator(pushforwards.PushforwardPrep, pushforwards.derive_pushforward),
    "gradient": Operator(gradients.GradientPrep, gradients.derive_gradient),
    "gradient_with_aux": Operator(gradients.GradientPrep, gradients.derive_gradient_with_aux),
    "jacobian": Operator(jacobians.JacobianPrep, jacobians.derive_jacobian),
    "sparse_jacobian": Operator(jacobians.JacobianPrep, jacobians.derive_sparse_jacobian),
    "hvp": Operator(hessians.HVPPrep, hessians.derive_hvp),
    "hessian": Operator(hessians.HessianPrep, hessians.derive_hessian),
    "sparse_hessian": Operator(hessians.HessianPrep, hessians.derive_sparse_hessian),
    "preallocate": Operator(Preallocated, primal),
    "objective": Operator(Objective, gradients.derive_gradient),
}

_SPEC_KEYS = ("operator", "name", "parameters", "signature", "unfixed", "outputs", "wrt", "options")


def recipe_of(prep: Any) -> tuple[str, dict[str, Any]]:
    """The name of a prep's operator, and its recipe."""
    engine: Engine = prep._engine
    spec, variant_cache = engine.spec, engine.variant_cache
    operator = next(name for name, known in OPERATORS.items() if known == (type(prep), spec.derive))
    recipe: dict[str, Any] = {}
    if isinstance(prep, same_point.SamePointPullbackPrep):
        recipe["point"] = snapshots.plain_snapshot(engine, prep._snapshot)
    if isinstance(prep, Objective):
        recipe["arguments"], recipe["x0"] = prep._args, prep.x0
    if engine.recipe is not None:  # its variants may belong to another copy of `f`
        return operator, engine.recipe | recipe
    variants = list(dict.fromkeys(filter(None, [engine.latest, *variant_cache.variants])))
    signature, defaults = variant_cache.signatures[0], dataclasses.asdict(Options())
    params = spec.wrt if isinstance(spec.wrt, Params) else None
    if used := substitutes.substitutes_of(spec.f, variants):
        recipe["substitutes"] = used
    if spec.parameters.implied:
        keywords, receiver = spec.parameters.convention
        is_passed = spec.takes_implied
        recipe["implied"] = {"defaults": list(keywords), "self": receiver, "passed": is_passed}
    return operator, recipe | {
        "operator": operator,
        "function": spec.f,
        "name": spec.parameters.function,
        "parameters": list(spec.parameters.names),
        "signature": [plain_signature(member) for member in signature.members.values()],
        "unfixed": sorted(
            map(plain_path, {*variant_cache.restructured, *free_paths(signature)}), key=repr
        ),
        "outputs": _plain_selection(spec.outputs),
        "wrt": None if isinstance(spec.wrt, Params) else _plain_selection(spec.wrt),
        "params": None if params is None else environment.params_of(params, variants),
        "options": {k: v for k, v in dataclasses.asdict(spec.options).items() if v != defaults[k]},
        "sources": environment.sources_of(spec.f, variants),
        "rules": environment.rules_of(spec.f, variants),
    }


def follow_recipe(prep: Any, recipe: dict[str, Any]) -> None:
    """Give a blank prep buffers of its own, and what this process has recorded for its recipe.

    The function is an argument of each call, so the guards see this copy of it.
    """
    f, entries = recipe["function"], recipe["params"]
    for text in recipe["sources"]:
        lend_source(text)
    environment.adopt_rules(recipe["rules"])
    substitutes.adopt_substitutes(recipe.get("substitutes", []), f)
    implied = recipe.get("implied", {"defaults": [], "self": None, "passed": False})
    convention = Convention(tuple(implied["defaults"]), implied["self"])
    spec = PrepSpec(
        f,
        Parameters(recipe["name"], tuple(recipe["parameters"]), convention, len(convention.names)),
        _selection_from(recipe["outputs"]),
        _selection_from(recipe["wrt"]) if entries is None else environment.params_from(entries, f),
        parse_options(recipe["options"]),
        OPERATORS[recipe["operator"]].derive,
        takes_function=True,
        takes_implied=implied["passed"],
    )
    text = repr([implied, spec.implied_routes, *(recipe[name] for name in _SPEC_KEYS)])
    key: Hashable = text, place_of(f), spec.wrt, spec.threads
    engine = Engine(spec, recent_variant_cache(key, lambda: _variant_cache(spec, recipe)))
    engine.recipe = recipe
    if "point" in recipe:
        prep.__init__(engine, functools.partial(snapshots.restored, engine, recipe["point"]))
    elif "x0" in recipe:
        prep.__init__(engine, recipe["arguments"], recipe["x0"])
    else:
        prep.__init__(engine)


def _variant_cache(spec: PrepSpec, recipe: dict[str, Any]) -> VariantCache:
    example_values = tuple(map(example_of, recipe["signature"]))
    variant_cache = VariantCache(spec)
    variant_cache.signatures.append(signature_of(example_values, spec.selected))
    variant_cache.restructured.update(map(path_from, recipe["unfixed"]))
    variant_cache.wrt = spec.wrt_tree(example_values)
    variant_cache.must_reach = [
        k for k, entry in enumerate(recipe["params"] or ()) if entry["reached"]
    ]
    return variant_cache


def _plain_selection(selection: Selection) -> dict[str, Any]:
    return {"paths": list(map(plain_path, selection.paths)), "tuple": selection.several}


def _selection_from(plain: dict[str, Any]) -> Selection:
    return Selection(tuple(map(path_from, plain["paths"])), plain["tuple"])
