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
from scipy.sparse.linalg import LinearOperator

from pyad.library.scipy.iterative.operators import Data, Operator

ROUNDING = 64
"""A residual of so many epsilons, relative to the terms that make it, can't be told from zero."""

_RESTARTS = 8
_WATCH_PERIOD = 32
_OF_ONE_CALL = ("rtol", "tol", "atol", "show", "check", "callback", "CU", "outer_v")
"""Options that say nothing about another right side, or about the transposed matrix."""

_norm = partial(scipy.linalg.norm, check_finite=False)


def _terms(matrix: Any, x: Any) -> float:
    """The size of the terms that `matrix @ x` sums. Random signs keep them from cancelling."""
    if isinstance(matrix, LinearOperator):
        is_flipped = np.random.default_rng(0).random(len(x)) < 0.5
        return float(_norm(matrix @ np.where(is_flipped, -x, x)))
    return float(_norm(abs(matrix) @ abs(x)))


def _is_solved(matrix: Any, x: Any, b: Any, goal: float, size: float) -> bool:
    """Whether the true residual meets the goal, or is as small as rounding allows."""
    eps, residual = np.finfo(b.dtype).eps, _norm(b - matrix @ x)
    # The cap is for singular matrices, where a huge `x` would excuse any residual.
    is_small = residual <= eps ** (1 / 3) * size
    return bool(
        residual <= 2 * goal or (is_small and residual <= ROUNDING * eps * _terms(matrix, x))
    )


def _is_plainly_inconsistent(matrix: Any, b: Any, goal: float) -> bool:
    """Whether the columns sum to zero and `b` does not. A method would learn that at `maxiter`."""
    if abs(b.sum()) <= 2 * goal * len(b) ** 0.5:
        return False
    eps = np.finfo(b.dtype).eps
    for probe in np.random.default_rng(0).standard_normal((2, len(b))):
        image = matrix @ probe  # It would sum to zero for any vector.
        if abs(image.sum()) > 16 * eps * _norm(image):
            return False
    return True


class _Hopeless(Exception):
    """Stops a method that would run to `maxiter`, as on an inconsistent system."""


def _watchdog(matrix: Any, b: Any) -> Callable[[Any], None]:
    """A callback that raises once the iterate has become a null vector, or has come to rest."""
    calls, latest = itertools.count(1), np.inf
    limit = np.finfo(b.dtype).eps ** (3 / 4)

    def check(x: Any) -> None:
        nonlocal latest
        if next(calls) % _WATCH_PERIOD:
            return
        image = matrix @ x
        before, latest = latest, _norm(b - image)
        if abs(before - latest) < limit * latest or _norm(image) < limit * _terms(matrix, x):
            raise _Hopeless

    return check


class Krylov(NamedTuple):
    """A method with the user's options, and the operators that are its matrix and preconditioner.

    `rtol` is the tolerance of `solve`. `is_held` tells that the preconditioner is made from
    differentiated data, whose derivative is left out.
    """

    method: Callable[..., Any]
    options: dict[str, Any]
    matrix: Operator
    preconditioner: Operator | None
    rtol: float
    is_held: bool = False

    def transposed(self) -> Krylov:
        preconditioner = self.preconditioner and self.preconditioner.transposed()
        return self._replace(matrix=self.matrix.transposed(), preconditioner=preconditioner)

    def tightened(self, rtol: float) -> Krylov:
        """With a smaller tolerance, and so with more iterations than the user allows."""
        limit = self.options.get("maxiter")
        options = self.options | {"maxiter": 4 * limit} if limit else self.options
        return self._replace(options=options, rtol=rtol)

    def _bound(self, a: Data, m: Data) -> tuple[Any, dict[str, Any]]:
        """The matrix, and the keyword for the preconditioner."""
        keyword = {"M": self.preconditioner.bound(m)} if self.preconditioner else {}
        return self.matrix.bound(a), keyword

    def call(
        self,
        a: Data,
        m: Data,
        b: Any,
        start: Any,
        reference: Any,
        watch: Callable[[Any], object] = lambda x: None,
    ) -> tuple[Any, bool, int, int]:
        """The user's own call: the solution, whether it converged, `info`, and a count.

        The count is of the calls of `watch`, which takes the place of any callback of the user's.
        """
        (matrix, keyword), options = self._bound(a, m), copy.deepcopy(self.options)
        calls = itertools.count()
        if options.get("callback"):
            options["callback"] = lambda x: (next(calls), watch(x))
        x, info = self.method(matrix, b.copy(), start.copy(), **keyword, **options)
        size = _norm(reference)
        return x, info == 0 or _is_solved(matrix, x, b, self.rtol * size, size), info, next(calls)

    def solve(self, a: Data, m: Data, b: Any, start: Any, reference: Any) -> tuple[Any, bool]:
        """The solution, and whether its true residual is within `rtol` of the size of `reference`.

        Nothing depends on the scale of the right side, as a derivative must not.
        """
        matrix, keyword = self._bound(a, m)
        options = {name: x for name, x in self.options.items() if name not in _OF_ONE_CALL}
        if self.method is scipy.sparse.linalg.gmres:
            options["callback_type"] = "x"
        iterate = partial(self.method, matrix, **keyword, **options)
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
            # At a breakdown, `bicg` and `cgs` of SciPy 1.13 give a function for the iterate.
            is_finite = not callable(step) and np.isfinite(step).all()
            x = x + before * step if is_finite else x
            if info < 0 or not is_finite:  # a breakdown, which sparse right sides invite
                x = x + _nudge(matrix, keyword.get("M"), before, restart)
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
