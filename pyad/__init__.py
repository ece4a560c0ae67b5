"""Exact derivatives of unmodified, in-place NumPy code."""

from pyad import testing
from pyad.errors import (
    MemoryLimitError,
    MutationError,
    NotDifferentiableError,
    PreparationMismatchError,
    PyadError,
    UnsupportedError,
)
from pyad.operators.gradients import prepare_gradient
from pyad.operators.hessians import prepare_hessian, prepare_hvp
from pyad.operators.jacobians import prepare_jacobian
from pyad.operators.one_shot import (
    gradient,
    hessian,
    hvp,
    jacobian,
    pullback,
    pushforward,
    value_and_gradient,
    value_and_pullback,
)
from pyad.operators.pullbacks import PullbackPrep, prepare_pullback
from pyad.operators.pushforwards import prepare_pushforward
from pyad.operators.replay import preallocate
from pyad.operators.rules import forward_rule, make_rrule, rrule_via_ad, rule
from pyad.operators.same_point import prepare_pullback_same_point
from pyad.operators.source import to_rrule_source
from pyad.operators.stopping import stop_gradient
from pyad.options import check_available, inplace_support
from pyad.params import Grads, Params
from pyad.record import callback
from pyad.rule_table import RuleConfig
from pyad.wrappers import Cache, Constant

__all__ = [
    "Cache",
    "Constant",
    "Grads",
    "MemoryLimitError",
    "MutationError",
    "NotDifferentiableError",
    "Params",
    "PreparationMismatchError",
    "PullbackPrep",
    "PyadError",
    "RuleConfig",
    "UnsupportedError",
    "callback",
    "check_available",
    "forward_rule",
    "gradient",
    "hessian",
    "hvp",
    "inplace_support",
    "jacobian",
    "make_rrule",
    "preallocate",
    "prepare_gradient",
    "prepare_hessian",
    "prepare_hvp",
    "prepare_jacobian",
    "prepare_pullback",
    "prepare_pullback_same_point",
    "prepare_pushforward",
    "pullback",
    "pushforward",
    "rrule_via_ad",
    "rule",
    "stop_gradient",
    "testing",
    "to_rrule_source",
    "value_and_gradient",
    "value_and_pullback",
]
