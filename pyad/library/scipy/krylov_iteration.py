"""One of SciPy's Krylov methods on plain arrays: as the user calls it, and for derivatives."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from pyad.library.scipy.sparse_solve import Pattern

ROUNDING = 64
"""A residual of so many epsilons, relative to the terms that make it, can't be told from zero."""

_RESTARTS = 8
_WATCH_PERIOD = 32
_OF_ONE_CALL = ("rtol", "tol", "atol", "show", "check", "callback", "CU", "outer_v")
"""Options that say nothing about another right side, or about the transposed matrix."""

_norm = partial(scipy.linalg.norm, check_finite=False)


def _is_solved(matrix: Any, x: Any, b: Any, goal: float, size: float) -> bool:
    """Whether the true residual meets the goal, or is as small as rounding allows."""
    eps = np.finfo(b.dtype).eps
    # The cap is for singular matrices, where a huge `x` would excuse any residual.
    rounding = min(ROUNDING * eps * _norm(abs(matrix) @ abs(x)), eps ** (1 / 3) * size)
    return bool(_norm(b - matrix @ x) <= max(2 * goal, rounding))


def _is_plainly_inconsistent(matrix: Any, b: Any, goal: float) -> bool:
    """Whether the columns sum to zero and `b` does not. A method would learn that at `maxiter`."""
    rounding = 4 * np.finfo(b.dtype).eps * abs(matrix).sum(0)
    return bool(abs(b.sum()) > 2 * goal * len(b) ** 0.5 and (abs(matrix.sum(0)) <= rounding).all())


class _Hopeless(Exception):
    """Stops a method that would run to `maxiter`, as on an inconsistent system."""


def _watchdog(matrix: Any, b: Any) -> Callable[[Any], None]:
    """A callback that raises once the iterate has become a null vector, or has come to rest."""
    calls, sizes, latest = itertools.count(1), abs(matrix), np.inf
    limit = np.finfo(b.dtype).eps ** (3 / 4)

    def check(x: Any) -> None:
        nonlocal latest
        if next(calls) % _WATCH_PERIOD:
            return
        image = matrix @ x
        before, latest = latest, _norm(b - image)
        if _norm(image) < limit * _norm(sizes @ abs(x)) or abs(before - latest) < limit * latest:
            raise _Hopeless

    return check


class Krylov(NamedTuple):
    """A method with the user's options, and the patterns of its matrix and preconditioner.

    `rtol` is the tolerance of `solve`.
    """

    method: Callable[..., Any]
    options: dict[str, Any]
    matrix: Pattern
    preconditioner: Pattern | None
    rtol: float

    def transposed(self) -> Krylov:
        preconditioner = self.preconditioner and self.preconditioner.transposed()
        return self._replace(matrix=self.matrix.transposed(), preconditioner=preconditioner)

    def tightened(self, rtol: float) -> Krylov:
        """With a smaller tolerance, and so with more iterations than the user allows."""
        limit = self.options.get("maxiter")
        options = self.options | {"maxiter": 4 * limit} if limit else self.options
        return self._replace(options=options, rtol=rtol)

    def _matrices(self, a: Any, m: Any) -> tuple[Any, Any]:
        return self.matrix.matrix(a), self.preconditioner and self.preconditioner.matrix(m)

    def call(self, a: Any, m: Any, b: Any, start: Any, reference: Any) -> tuple[Any, bool, int]:
        """The user's own call: the solution, whether it converged, and SciPy's `info`."""
        (matrix, preconditioner), options = self._matrices(a, m), copy.deepcopy(self.options)
        x, info = self.method(matrix, b.copy(), start.copy(), M=preconditioner, **options)
        size = _norm(reference)
        return x, info == 0 or _is_solved(matrix, x, b, self.rtol * size, size), info

    def solve(self, a: Any, m: Any, b: Any, start: Any, reference: Any) -> tuple[Any, bool]:
        """The solution, and whether its true residual is within `rtol` of the size of `reference`.

        Nothing depends on the scale of the right side, as a derivative must not.
        """
        matrix, preconditioner = self._matrices(a, m)
        options = {name: x for name, x in self.options.items() if name not in _OF_ONE_CALL}
        if self.method is scipy.sparse.linalg.gmres:
            options["callback_type"] = "x"
        iterate = partial(self.method, matrix, M=preconditioner, **options)
        x, size = start, _norm(reference)
        goal = aim = self.rtol * size
        residual = b - matrix @ x
        if not np.isfinite(residual).all():
            return np.nan, True
        if _is_plainly_inconsistent(matrix, residual, goal):
            return x, False
        for restart in range(_RESTARTS):
            if _is_solved(matrix, x, b, goal, size):
                return x, True
            before = _norm(residual)
            right = residual / before
            try:
                step, info = iterate(right, rtol=aim / before, callback=_watchdog(matrix, right))
            except _Hopeless:
                break
            is_finite = np.isfinite(step).all()
            x = x + before * step if is_finite else x
            if info < 0 or not is_finite:  # a breakdown, which sparse right sides invite
                x = x + _nudge(matrix, preconditioner, before, restart)
            elif info > 0:
                break
            residual = b - matrix @ x
            if info == 0:  # it stopped by a measure of its own, so ask for more
                aim *= goal / max(_norm(residual), goal)
        return x, _is_solved(matrix, x, b, goal, size)


def _nudge(matrix: Any, preconditioner: Any, size: float, seed: int) -> Any:
    """A random step, of a kind that the method itself takes, which moves the residual by `size`."""
    step = matrix @ np.random.default_rng(seed).standard_normal(matrix.shape[0])
    step = step if preconditioner is None else preconditioner @ step
    return (step * (size / (_norm(matrix @ step) or 1))).astype(matrix.dtype)
