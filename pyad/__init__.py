"""Exact derivatives of unmodified, in-place NumPy code."""

import importlib
import importlib.util

__version__ = "0.1.0"

# Importing pyad loads none of these: the recorder and LLVM take longer to load than NumPy does.
# `__init__.pyi` lists the same names for type checkers.
_NAMES_BY_MODULE = {
    "diagnosis": ["diagnose"],
    "embedding": ["embed", "get_include"],
    "errors": [
        "CommunicationError",
        "ConvergenceError",
        "DerivativeWarning",
        "MemoryLimitError",
        "MutationError",
        "NotDifferentiableError",
        "PreparationMismatchError",
        "PyadError",
        "UnsupportedError",
    ],
    "exporting": ["export"],
    "interop.frameworks": ["to_jax", "to_torch"],
    "interop.optimisers": ["linear_operator", "objective"],
    "operators.grad": ["grad", "value_and_grad"],
    "operators.gradients": ["prepare_gradient"],
    "operators.hessians": ["prepare_hessian", "prepare_hvp"],
    "operators.implicit": ["fixed_point", "implicit"],
    "operators.jacobians": ["prepare_jacobian"],
    "operators.one_shot": [
        "gradient",
        "hessian",
        "hvp",
        "jacobian",
        "pullback",
        "pushforward",
        "value_and_gradient",
        "value_and_pullback",
        "value_and_pushforward",
    ],
    "operators.pullbacks": ["PullbackPrep", "prepare_pullback"],
    "operators.pushforwards": ["prepare_pushforward"],
    "operators.replay": ["preallocate"],
    "operators.rules": ["forward_rule", "make_rrule", "rrule_via_ad", "rule"],
    "operators.same_point": ["prepare_pullback_same_point"],
    "operators.source": ["to_rrule_source"],
    "operators.stopping": ["stop_gradient"],
    "operators.substitution": ["substitute"],
    "operators.vmap": ["vmap"],
    "options": ["check_available", "inplace_support"],
    "params": ["Grads", "Params"],
    "record.effects": ["callback"],
    "support.rule_table": ["RuleConfig"],
    "wrappers": ["Cache", "Constant"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted([*_MODULE_OF, "testing"])


def __getattr__(name: str) -> object:
    if name in _MODULE_OF:
        public = getattr(importlib.import_module(f"pyad.{_MODULE_OF[name]}"), name)
        public.__module__ = __name__  # so that a pickle doesn't name the file that defines it
        return globals().setdefault(name, public)
    if name.isidentifier() and not name.startswith("__"):
        if importlib.util.find_spec(f"pyad.{name}"):
            return importlib.import_module(f"pyad.{name}")
    raise AttributeError(f"module 'pyad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__} - {"importlib"})
