"""Where a call meets the other processes that run it. For most functions there are none.

The MPI plug-in supplies the `Scope`. It is made only when it is first needed, since `f` may be what
imports mpi4py.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from pyad.call._fast import Runner
from pyad.call.plan.prep_spec import PrepSpec
from pyad.call.plan.variant_cache import Failure
from pyad.errors import UnsupportedError
from pyad.support import plugins

_running = threading.local()


class Scope(Protocol):
    """One rank's messages during one call."""

    def before_sweeps(self, runner: Runner, *, has_values: bool) -> Failure | None:
        """Get in step with the other ranks. A failure ends the attempt."""

    def close(self, error: BaseException | None, undo: Callable[[], None]) -> None:
        """Agree with the other ranks on whether the call has succeeded."""


class Peers:
    """What one prep keeps about other ranks. `state` is the plug-in's."""

    def __init__(self, spec: PrepSpec) -> None:
        self.f = None if spec.is_one_shot else spec.f
        self.name = spec.parameters.function
        self.state: object = None


class OpenCall:
    """A preparation, or a call that needs Python. It is the current one inside its `with` block."""

    def __init__(
        self, peers: Peers, args: tuple[object, ...], *, is_preparing: bool = False
    ) -> None:
        self._for_scope = peers, args, is_preparing
        self.undo: Callable[[], None] = lambda: None
        """Called if the call fails in the end, after this rank's own part has succeeded."""

    @cached_property
    def scope(self) -> Scope | None:
        """None if mpi4py is not in use."""
        plugins.load("mpi4py")
        make = plugins.CALL_SCOPES.get("mpi4py")
        return make and make(*self._for_scope)

    def __enter__(self) -> OpenCall:
        self._outer, _running.call = getattr(_running, "call", None), self
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _running.call = self._outer
        # Other ranks may be waiting for one that has failed before its first message.
        if (error is not None or "scope" in vars(self)) and self.scope:
            self.scope.close(error, self.undo)


def current_scope() -> Scope:
    """The scope of the call that this thread is in, which uses MPI."""
    scope: Scope = _running.call.scope
    return scope


def in_step(
    attempt: Callable[[Runner], Failure | None], runner: Runner, *, has_values: bool
) -> Failure | None:
    """`attempt(runner)`. `has_values` tells that the journal holds all that `f` receives."""
    if runner.plan.recording.communicates:
        if (failure := current_scope().before_sweeps(runner, has_values=has_values)) is not None:
            return failure
    return attempt(runner)


def refuse_matrix(runner: Runner) -> None:
    """Each rank would sweep with its own unit vectors, and get a sum of the ranks' blocks."""
    if runner.plan.recording.communicates:
        raise UnsupportedError(
            "pyad can't build a Jacobian or a Hessian of a function that uses MPI.\n"
            "Use its products with vectors: a pullback, a pushforward or `hvp`."
        )
