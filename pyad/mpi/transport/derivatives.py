"""Tangents, which follow the message that they belong to, and cotangents, which go back along it.

They are matched by that message's number, so neither tags nor the order of waits matter.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

from pyad.mpi.transport.links import Kind

if TYPE_CHECKING:
    from pyad.mpi.transport.call_scope import CallScope


class Derivatives:
    """One call's derivative messages. A repeated sweep sends nothing, and receives from a log."""

    def __init__(self, scope: CallScope) -> None:
        self._scope = scope
        self._log: list[np.ndarray | None] = []
        self._position: int | None = 0

    def rewind(self) -> None:
        """The call's sweeps are about to start from the first."""
        self._position = 0

    def mute(self) -> None:
        """Until the next `rewind`, send nothing and receive zeros."""
        self._position = None

    def send(self, comm: MPI.Comm, peer: int, kind: Kind, number: int, data: np.ndarray) -> None:
        if self._position is None:
            return
        if self._position == len(self._log):
            self._scope.link(self._scope.join(comm), peer).send(kind, number, data)
            self._log.append(None)
        self._position += 1

    def receive(self, comm: MPI.Comm, peer: int, kind: Kind, number: int) -> Any:
        if self._position is None:
            return 0.0
        if self._position == len(self._log):
            link, key = self._scope.link(self._scope.join(comm), peer), (kind, number)
            queue = self._scope.wait(lambda: link.derivatives.get(key), link)
            self._log.append(queue.popleft())
            if not queue:
                del link.derivatives[key]
        self._position += 1
        return self._log[self._position - 1]
