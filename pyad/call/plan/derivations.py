"""What an operator makes of a recorded function."""

import functools
import linecache
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyad import _core
from pyad.call.plan.sparsity import Sparsity
from pyad.call.plan.trees import Tree
from pyad.call.plan.variant import DerivativeSpec
from pyad.errors import UnsupportedError


class Derivation(NamedTuple):
    """A transformed function.

    Its inputs are the recording's, then a seed or tangent for each leaf of `directions`, then
    `unit_seed` if there is one. Its last results are the leaves of `derivatives`.
    """

    function: _core.Function
    directions: Tree | None = None
    direction_name: str = ""
    derivatives: Tree | None = None
    checkpointed: Callable[..., _core.Function] | None = None
    """For an adjoint, makes it again with `levels` of checkpoints and a `budget`."""
    unit_seed: np.ndarray | None = None
    uses_buffers: bool = False
    """Whether derivatives that have no `out` go through the prep's cotangent buffers."""
    sparsity: Sparsity | None = None

    @classmethod
    def adjoint(
        cls, function: _core.Function, wrt: list[int], seeded: list[int], **fields: Any
    ) -> "Derivation":
        make = functools.partial(function.adjoint, wrt, seeded)
        return cls(make(), checkpointed=make, **fields)

    @property
    def has_reverse(self) -> bool:
        return self.checkpointed is not None


Derive: TypeAlias = Callable[[DerivativeSpec, _core.Function, list[int]], Derivation]
"""Takes a function with its two sides, and the result of each leaf of `sides.outputs`."""


def primal(sides: DerivativeSpec, function: _core.Function, outputs: list[int]) -> Derivation:
    return Derivation(function)


def derive(
    sides: DerivativeSpec, function: _core.Function, outputs: list[int], how: Derive | None = None
) -> Derivation:
    """Apply an operator: by default, the spec's."""
    try:
        return (how or sides.spec.derive)(sides, function, outputs)
    except _core.NoDerivativeError as error:
        name, file, line = error.args
        text = linecache.getline(file, line).strip()
        raise UnsupportedError(
            f"Differentiated data reaches `{name}`, and pyad has no derivative of it that this "
            f'operator can use.\n  File "{file}", line {line}\n    {text}\n'
            "Pullbacks and gradients need a @pyad.rule, and pushforwards a @pyad.forward_rule; "
            "second derivatives can't pass through a rule.\n"
            "If no derivative should flow there, pass the data through pyad.stop_gradient."
        ) from None
