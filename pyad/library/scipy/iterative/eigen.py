"""`eigsh`: a few solutions of `A v = value M v`, for Hermitian `A` and `M`.

A value's derivative needs only its vector. A vector's needs a solve with `A - value M`, made
regular by *deflation*: a term of low rank that moves that value, and any equal to it, off zero.
"""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.sparse.linalg import eigsh as scipy_eigsh

from pyad.errors import UnsupportedError
from pyad.library.base.control import each_below
from pyad.library.base.custom_calls import FLAG
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.fallback import as_constants, call_passively, concrete_tree
from pyad.library.base.operands import as_static, inexact, known_int
from pyad.library.base.subprograms import call_with_subprograms
from pyad.library.linalg import ties
from pyad.library.numpy.creation import zeros_like
from pyad.library.numpy.diagonals import eye
from pyad.library.scipy.iterative.conversion import as_operator, dtype_of, matrix_free
from pyad.library.scipy.iterative.iteration import Krylov
from pyad.library.scipy.iterative.krylov import solve_regular
from pyad.library.scipy.iterative.operators import Data, MatrixFree, Operator
from pyad.library.scipy.iterative.structured_calls import structured, with_structured_rules
from pyad.library.scipy.sparse_matrix import SparseMatrix, as_sparse
from pyad.library.scipy.sparse_solve import Factorisation
from pyad.support.pytree import leaves
from pyad.tracing.arrays import Array
from pyad.tracing.registry import has_arrays, implements
from pyad.tracing.subfunctions import Spec, spec_of
from pyad.tracing.trace import unsupported

_SIGNATURE = inspect.signature(scipy_eigsh)
_OPERATORS, _ARRAYS = ("A", "M", "Minv", "OPinv"), ("sigma", "v0")
_EIGENVALUES = "eigenvalues"
_NOT_SOLVED = (
    "What `eigsh` gives does not solve its eigenproblem, so the derivative is not of that result.",
    "Give it Hermitian matrices, and an `OPinv` or `Minv` that matches them.",
)
_UNSEPARATED = (
    "The solve for the derivative of an eigenvector did not converge. Its value may be equal to "
    "one that `eigsh` has left out.",
    "Break the tie, or give a `sigma` near the values that you want.",
)


class _Pencil(NamedTuple):
    """`A` and `M`, whose data is a pair. With no `M`, it is the identity."""

    stiffness: Operator
    mass: Operator | None

    def weighted(self, m: Data, x: Any) -> Any:
        return x if self.mass is None else self.mass.times(m, x)

    def weighted_change(self, m: Data, dm: Data, x: Any) -> Any:
        return zeros_like(x) if self.mass is None else self.mass.tangent(m, dm, x)

    def deflated(self, a: Data, m: Data, values: Any, vectors: Any) -> Operator:
        """Its data is `a`, `m`, a value, `M` times the vectors as rows, and a weight for each."""
        ends = len(a), len(a) + len(m)

        def times(data: Data, x: Any) -> Any:
            value, rows, weights = data[ends[1] :]
            shifted = self.stiffness.times(data[: ends[0]], x)
            shifted -= value * self.weighted(data[ends[0] : ends[1]], x)
            return shifted + (weights * (rows.conj() @ x)) @ rows

        of_mass = [ends[0] + k for k in self.mass.wrt] if self.mass else []
        wrt = [*self.stiffness.wrt, *of_mass, ends[1], ends[1] + 1]
        return MatrixFree.of(times, (*a, *m, values[0], vectors, values), wrt, spec_of(vectors[0]))


def _solve(operators: dict[str, Operator], options: dict[str, Any], given: dict[str, Any]) -> Any:
    """SciPy's call on plain arrays: values, vectors as rows, a typical value, and a verdict."""
    real = {k: operators[k].bound(x) if k in operators else x.copy()[()] for k, x in given.items()}
    stiffness, mass = real["A"], real.get("M")
    # A call must give the same each time, since a sweep may run it again.
    probe = np.random.default_rng(0).uniform(-1, 1, stiffness.shape[0]).astype(stiffness.dtype)
    fixed = {"v0": probe} | real | options
    if "rng" in _SIGNATURE.parameters and fixed.get("rng") is None:
        fixed["rng"] = 0
    values, vectors = scipy_eigsh(**fixed | {"return_eigenvectors": True})
    if not options.get("return_eigenvectors", True):  # They then come in another order.
        alone = scipy_eigsh(**fixed)
        values, vectors = alone, vectors[:, values.argsort()[alone.argsort().argsort()]]
    if vectors.dtype.kind == "c":  # These come from `eigs`, which leaves tied ones oblique.
        gram = vectors.conj().T @ (vectors if mass is None else mass @ vectors)
        vectors = vectors @ np.linalg.inv(np.linalg.cholesky(gram)).conj().T
    columns = np.c_[probe, vectors]
    images, weighted = stiffness @ columns, columns if mass is None else mass @ columns
    sizes = np.linalg.norm(weighted, axis=0)
    scale = max(np.linalg.norm(images[:, 0]) / sizes[0], *abs(values))
    misfits = np.linalg.norm(images[:, 1:] - values * weighted[:, 1:], axis=0)
    allowed = max(100 * options.get("tol", 0), np.finfo(values.dtype).eps ** (1 / 3))
    return values, vectors.T, scale, bool((misfits <= allowed * scale * sizes[1:]).all())


def _are_equal(values: Any, scale: Any) -> Any:
    """Small values carry the rounding of the large ones, even where those are not found."""
    return ties.are_equal(values) | (
        abs(ties.gaps_between(values)) <= 16 * np.finfo(values.dtype).eps * scale
    )


def _is_tied(values: Any, scale: Any) -> Any:
    return (_are_equal(values, scale) & ~eye(len(values), dtype=bool)).any(-1)


def _preconditioner(given: dict[str, Any], n: int, dtype: Any) -> tuple[Operator | None, Data]:
    """The inverse of `A - sigma M`, where the user's call has one too."""
    if "OPinv" in given:
        return as_operator(given["OPinv"], dtype, is_hermitian=True)
    mass = given.get("M", SparseMatrix.standing_for(scipy.sparse.eye_array(n)))
    if "sigma" in given and all(isinstance(x, Array | SparseMatrix) for x in (given["A"], mass)):
        shifted = as_sparse(given["A"]) - as_sparse(mass) * given["sigma"]
        return matrix_free(Factorisation(shifted.astype(dtype)).solve, n, dtype)
    return None, ()


def _vector_solver(deflated: Operator, inverse: Operator | None, like: Any, tol: float) -> Krylov:
    """`like` is the vectors."""
    rtol, linalg = max(tol, float(np.finfo(like.dtype).eps) ** (2 / 3)), scipy.sparse.linalg
    if inverse is not None:
        options = {"restart": 40 + 4 * len(like), "maxiter": 64}
        return Krylov(linalg.gmres, options, deflated, inverse, rtol)
    method = linalg.gcrotmk if like.dtype.kind == "c" else linalg.minres
    return Krylov(method, {}, deflated, None, rtol)


def _eigenpairs(given: dict[str, Any]) -> Any:
    dtype = inexact(np.result_type(*(dtype_of(given[k]) for k in ("A", "M") if k in given)))
    taken = {k: as_operator(given[k], dtype, is_hermitian=True) for k in _OPERATORS if k in given}
    operators = {name: operator for name, (operator, _) in taken.items()}
    operands: dict[str, Any] = {name: data for name, (_, data) in taken.items()}
    operands |= {name: as_static(given[name]) for name in _ARRAYS if name in given}
    options = {name: x for name, x in given.items() if name not in operands}
    options = concrete_tree(options, "a solver's setting")
    pencil, a, m = _Pencil(operators["A"], operators.get("M")), operands["A"], operands.get("M", ())
    n, k, real = pencil.stiffness.shape[0], known_int(options.get("k", 6)), np.finfo(dtype).dtype
    if not 0 < k < n or not isinstance(options.get("rng"), int | None):
        raise unsupported("`eigsh` for all the eigenvalues, or with a generator as `rng`")
    specs: list[Spec] = [((k,), real), ((k, n), dtype), ((), real), FLAG]
    run = structured(lambda given: _solve(operators, options, given), [operands])
    *found, is_solved = call_with_subprograms("eigsh", run, leaves(operands), specs)
    inverse, p = _preconditioner(given, n, dtype)
    solver = _vector_solver(
        pencil.deflated(a, m, *found[:2]), inverse, found[1], options.get("tol", 0)
    )
    is_buckling = "sigma" in given and options.get("mode") == "buckling"

    def pushforward(inputs: Any, outputs: Any, tangents: Any) -> Any:
        (a, m, p, (_, _, scale)), (values, v), (da, dm, _, _) = inputs, outputs, tangents
        equal, tied = _are_equal(values, scale), _is_tied(values, scale)
        w, dw, image, dv = (zeros_like(v) for _ in range(4))
        with each_below(k) as j:
            w[j], dw[j] = pencil.weighted(m, v[j]), pencil.weighted_change(m, dm, v[j])
            image[j] = pencil.stiffness.tangent(a, da, v[j]) - values[j] * dw[j]
        masses = (v.conj() * w).real.sum(-1)
        dvalues = (ties.to_first_order(v.T, tied, _EIGENVALUES).T.conj() * image).real.sum(
            -1
        ) / masses
        with each_below(k) as j:
            right = (equal[j] * (v.conj() @ image[j]) / masses) @ w - image[j]
            weights = stop_gradient(equal[j] * scale / abs(masses))
            dv[j] = solve_regular(solver, (*a, *m, values[j], w, weights), p, right, _UNSEPARATED)
        # The vectors keep their length, as `M` measures it. In buckling, `A` does.
        growth = (v.conj() * dw).real.sum(-1) / masses + (dvalues / values if is_buckling else 0)
        return dvalues, dv - growth[:, None] / 2 * v

    inputs = a, m, tuple(map(stop_gradient, p)), tuple(found)
    values, rows = with_structured_rules("eigsh", lambda *x: x[-1][:2], inputs, pushforward)
    values = with_warning(values, ~is_solved, *_NOT_SOLVED)
    if not options.get("return_eigenvectors", True):
        return values
    vectors = with_warning(rows, ~is_solved, *_NOT_SOLVED).T
    return values, ties.arbitrary(vectors, _is_tied(found[0], found[2]), _EIGENVALUES)


@implements(scipy_eigsh, creates=True)
def eigsh(*args: Any, **kwargs: Any) -> Any:
    given = _SIGNATURE.bind(*args, **kwargs).arguments
    try:
        return _eigenpairs({name: x for name, x in given.items() if x is not None})
    except UnsupportedError as refusal:
        try:  # With no derivative to find, SciPy can do without all this.
            if has_arrays((args, kwargs)):
                return call_passively(scipy_eigsh, args, kwargs)
            return as_constants(scipy_eigsh(*args, **kwargs))
        except UnsupportedError:
            raise refusal from None
