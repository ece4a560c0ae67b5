"""`lsqr` and `lsmr`. Each finds `start + P (b - A start)`, where `P` is a pseudo-inverse.

Damping puts a multiple of the identity below `A`. The derivative of `P` is Golub and Pereyra's,
which holds for any shape and any constant rank.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.linalg
from scipy.sparse.linalg import LinearOperator

from pyad.library.base.custom_calls import FLAG, without_derivative
from pyad.library.base.derivative_warnings import derivative_with_warning, with_warning
from pyad.library.base.elementwise import stop_gradient, with_derivative
from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static
from pyad.library.base.subprograms import call_with_subprograms
from pyad.library.linalg.norms import norm
from pyad.library.numpy.creation import zeros
from pyad.library.scipy.iterative.conversion import as_operator, dtype_of
from pyad.library.scipy.iterative.operators import Data, Matrix, MatrixFree, Operator
from pyad.library.scipy.iterative.structured_calls import added, structured, with_structured_rules
from pyad.support.pytree import leaves
from pyad.tracing.elements import FLOAT, INT
from pyad.tracing.registry import implements
from pyad.tracing.subfunctions import Spec

_CONVERGED = (0, 1, 2, 4, 5)
"""The other values of `istop` tell of a limit on the iterations or on the condition number."""
_LIMITS = {"lsqr": "iter_lim", "lsmr": "maxiter"}
_WAY_OUT = "Raise the limit on the iterations, or `conlim`, or regularise with `damp` alone."


class _Method(NamedTuple):
    """A method with the user's options, and the operator that it applies the pseudo-inverse of."""

    function: Callable[..., Any]
    options: dict[str, Any]
    matrix: Operator

    def transposed(self) -> _Method:
        return self._replace(matrix=self.matrix.transposed())

    def solve(self, a: Data, b: Any) -> tuple[Any, bool]:
        """`P b` on plain arrays, at any scale of `b`, and whether that was found."""
        size, limit = np.abs(b).max(initial=0), _LIMITS[self.function.__name__]
        if not 0 < size < np.inf:
            return (np.nan if size else 0), True
        options: dict[str, Any] = {k: self.options[k] for k in ("atol", "btol", "conlim")}
        options[limit] = 4 * (self.options.get(limit) or 2 * min(self.matrix.shape) + 8)
        x, stop, *_ = self.function(self.matrix.bound(a), b / size, **options)
        return size * x, stop in _CONVERGED


def _pseudo_inverse(method: _Method, a: Data, b: Any, found: Any = None) -> Any:
    """`P b`, which is not computed again if it has been `found`."""
    name, matrix = method.function.__name__, method.matrix

    def solve(a: Data, b: Any, known: Data) -> Any:
        if known:
            return *known, as_static(True)
        outputs = [(matrix.shape[1:], b.dtype), FLAG]
        return call_with_subprograms(name, structured(method.solve, (a, b)), [*a, b], outputs)

    def adjoint_solve(a: Data, x: Any) -> Any:
        return _pseudo_inverse(method.transposed(), a, x.conj()).conj()

    def pushforward(inputs: Any, outputs: Any, tangents: Any) -> Any:
        (a, b, _), (x, _), (da, db, _) = inputs, outputs, tangents

        def adjoint_change(y: Any) -> Any:
            return matrix.transposed().tangent(a, da, y.conj()).conj()

        drift = adjoint_change(adjoint_solve(a, np.where(matrix.varies(da), x, 0)))
        turn = adjoint_solve(a, adjoint_change(b - matrix.times(a, x)))
        right = db - matrix.tangent(a, da, x) + turn - matrix.times(a, drift)
        return drift + _pseudo_inverse(method, a, right)

    def pullback(inputs: Any, outputs: Any, dx: Any) -> Any:
        (a, b, known), (x, _) = inputs, outputs
        db = adjoint_solve(a, dx)
        turn = matrix.cotangent(a, _pseudo_inverse(method, a, db), b - matrix.times(a, x))
        drift = matrix.cotangent(a, dx - matrix.adjoint_times(a, db), adjoint_solve(a, x))
        return added(matrix.cotangent(a, x, -db), added(turn, drift)), db, (None,) * len(known)

    inputs = a, b, () if found is None else (stop_gradient(found),)
    x, converged = with_structured_rules(name, solve, inputs, pushforward, pullback)
    cause = f"`{name}` did not converge on a system that gives its derivative."
    return x if found is not None else derivative_with_warning(x, ~converged, cause, _WAY_OUT)


def _damped(matrix: Operator, a: Data, damp: Any, dtype: Any) -> tuple[Operator, Data]:
    def times(data: Data, x: Any) -> Any:
        return np.concatenate([matrix.times(data[:-1], x), data[-1] * x], dtype=dtype)

    data = (*a, damp)
    return MatrixFree.of(times, data, [*matrix.wrt, len(a)], (matrix.shape[1:], dtype)), data


def _is_adjoint(operator: Any) -> bool:
    """Whether `rmatvec` is the adjoint of `matvec`, by a test on random vectors."""
    y, x = (np.random.default_rng(k).standard_normal(n) for k, n in enumerate(operator.shape))
    image, back = operator.matvec(x), operator.rmatvec(y)
    size = np.linalg.norm(image) * np.linalg.norm(y)
    return bool(
        abs(np.vdot(y, image) - np.vdot(back, x)) <= np.finfo(image.dtype).eps ** 0.6 * size
    )


def _least_squares(
    function: Callable[..., Any], A: Any, b: Any, damp: Any, x0: Any, extras: int, **options: Any
) -> tuple[Any, Any, Any, list[Any]]:
    """The solution, its distance from the start, the damped residual, and SciPy's other results.

    Those begin with `istop` and `itn`. There are then so many `extras`, and perhaps a vector.
    """
    name, right = function.__name__, as_static(b).ravel()
    dtype = np.result_type(dtype_of(A), right.dtype, *([] if x0 is None else [as_static(x0).dtype]))
    dtype = np.result_type(dtype, FLOAT)
    matrix, a = as_operator(A, dtype)
    is_matrix = isinstance(matrix, Matrix)
    adjoint, h = (None, ()) if is_matrix else as_operator(A, dtype, product="rmatvec")
    settings, (m, n) = concrete_tree(options, "a solver's setting"), matrix.shape
    right, weight = right.astype(dtype), as_static(damp, FLOAT)
    start = zeros(n, dtype) if x0 is None else as_static(x0, dtype).ravel()
    if (len(right), len(start)) != (m, n):
        raise ValueError(f"shapes of A {matrix.shape}, b and x0 are incompatible")
    has_start = x0 is not None

    def run(a: Data, h: Data, b: Any, damp: Any, start: Any) -> tuple[Any, ...]:
        real = matrix.bound(a)
        if adjoint is not None:
            real = LinearOperator((m, n), real.matvec, adjoint.bound(h).matvec, dtype=dtype)
        x0 = start.copy() if has_start else None
        x, stop, *rest = function(real, b.copy(), float(damp), x0=x0, **settings)
        return x, stop not in _CONVERGED, adjoint is not None and not _is_adjoint(real), stop, *rest

    inputs = a, h, right, weight, start
    specs: list[Spec] = [((n,), dtype), FLAG, FLAG, ((), INT), ((), INT), *[((), FLOAT)] * extras]
    specs += [((n,), FLOAT)] * (name == "lsqr")
    x, failed, is_mismatched, *rest = call_with_subprograms(
        name, structured(run, inputs), leaves(inputs), specs
    )
    residual = right - matrix.times(a, start) if has_start else right
    whole, data = matrix, a
    if not isinstance(damp, int | float) or damp:
        (whole, data), residual = _damped(matrix, a, weight, dtype), np.pad(residual, (0, n))
    step = _pseudo_inverse(_Method(function, settings, whole), data, residual, x - start)
    cause = f"`{name}` did not converge, and the derivative is that of a converged solution."
    step = with_warning(step, failed, cause, _WAY_OUT)
    cause = f"The `rmatvec` that `{name}` is given is not the adjoint of its `matvec`."
    step = with_warning(
        step, is_mismatched, cause, "Correct it: the derivative assumes that it is."
    )
    return with_derivative(x, start + step), step, residual - whole.times(data, step), rest


def _estimates(name: str, found: list[Any], exact: list[Any], x: Any) -> list[Any]:
    """SciPy's estimates. Each has the derivative of its `exact` value, or with None, has none."""
    return [
        with_derivative(value, formula)
        if formula is not None
        else without_derivative(f"an estimate of {name}'s", value, x)[()]
        for value, formula in zip(found, exact, strict=True)
    ]


@implements(scipy.sparse.linalg.lsqr)
def lsqr(
    A: Any,
    b: Any,
    damp: Any = 0.0,
    atol: Any = 1e-6,
    btol: Any = 1e-6,
    conlim: Any = 1e8,
    iter_lim: Any = None,
    show: Any = False,
    calc_var: Any = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    options = {"atol": atol, "btol": btol, "conlim": conlim, "iter_lim": iter_lim, "show": show}
    x, step, residual, (stop, count, *found) = _least_squares(
        scipy.sparse.linalg.lsqr, A, b, damp, x0, 6, calc_var=calc_var, **options
    )
    exact = [norm(residual[: np.size(b)]), norm(residual), None, None, None, norm(step), None]
    return x, stop.item(), count.item(), *_estimates("lsqr", found, exact, x)


@implements(scipy.sparse.linalg.lsmr)
def lsmr(
    A: Any,
    b: Any,
    damp: Any = 0.0,
    atol: Any = 1e-6,
    btol: Any = 1e-6,
    conlim: Any = 1e8,
    maxiter: Any = None,
    show: Any = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    options = {"atol": atol, "btol": btol, "conlim": conlim, "maxiter": maxiter, "show": show}
    x, _, residual, (stop, count, *found) = _least_squares(
        scipy.sparse.linalg.lsmr, A, b, damp, x0, 5, **options
    )
    exact = [norm(residual), None, None, None, norm(x)]
    return x, stop.item(), count.item(), *_estimates("lsmr", found, exact, x)
