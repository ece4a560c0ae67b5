"""An engine's dealings with other MPI ranks. For most functions there are none."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pyad.call._fast import Runner
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.variant_cache import Failure
from pyad.errors import UnsupportedError
from pyad.mpi.tracing.discovery import communicators
from pyad.mpi.transport.call_ids import Caller
from pyad.mpi.transport.call_scope import Conversation, current_conversation


class Peers:
    """Each preparation and each call that needs Python happens inside a conversation."""

    def __init__(self, spec: PrepSpec) -> None:
        self._f = None if spec.is_one_shot else spec.f
        self._caller = Caller(spec.parameters.function)

    def conversation(self, args: tuple[Any, ...], *, is_preparing: bool = False) -> Conversation:
        return Conversation(self._caller, partial(self._suspects, args), is_preparing=is_preparing)

    def _suspects(self, args: tuple[Any, ...]) -> list[Any]:
        used = [mailbox.comm for mailbox in self._caller.tickets if mailbox.comm]
        return communicators(self._f, *args) or used


def in_step(
    attempt: Callable[[Runner], Failure | None], runner: Runner, *, has_values: bool
) -> Failure | None:
    """`attempt(runner)`. `has_values` tells that the journal holds all that `f` receives."""
    plan = runner.plan
    if not plan.recording.communicates:
        return attempt(runner)
    conversation = current_conversation()
    conversation.counts_losses = plan.has_reverse and plan.direction_name != "seed"
    if plan.direction_name == "tangent" and not has_values:
        # A rank that has to record again runs ahead with no tangents, and needs values that the
        # others would never send while they wait for those. So all values go first.
        conversation.derivatives.mute()
        if (failure := runner.attempt((), (), None)) is not None:
            return failure
    conversation.derivatives.rewind()
    return attempt(runner)


def refuse_matrix(runner: Runner) -> None:
    """Each rank would sweep with its own unit vectors, and get a sum of the ranks' blocks."""
    if runner.plan.recording.communicates:
        raise UnsupportedError(
            "pyad can't build a Jacobian or a Hessian of a function that uses MPI.\n"
            "Use its products with vectors: a pullback, a pushforward or `hvp`."
        )
