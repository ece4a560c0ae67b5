"""From whatever SciPy takes as a matrix, to an `Operator` and its data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from pyad.errors import UnsupportedError
from pyad.library.base.custom_calls import routine, with_rules
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import followed, outline
from pyad.library.scipy.iterative.operators import Data, Dense, MatrixFree, Operator, Sparse
from pyad.library.scipy.linear_operators import HookedOperator
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.trace import current


def dtype_of(given: Any) -> Any:
    """That of whatever a solver takes as an operator."""
    if isinstance(given, Array | SparseMatrix | HookedOperator):
        return given.dtype
    return followed(getattr)(followed(aslinearoperator)(given), "dtype")


def as_operator(
    given: Any, dtype: Any, *, is_hermitian: bool = False, product: str = "matvec"
) -> tuple[Operator, Data]:
    """The operator and data for vectors of `dtype`, from whatever SciPy takes as one.

    `is_hermitian` lets one that can't be followed serve as its own adjoint.
    """
    if isinstance(given, SparseMatrix):
        sparse, values = Sparse.of(given)
        return sparse, (as_static(values, dtype),)
    if isinstance(given, Array):
        matrix = np.atleast_2d(as_static(given, dtype))
        if matrix.ndim > 2:
            raise ValueError("array must have ndim <= 2")
        return Dense(matrix.shape), (matrix,)
    if not isinstance(given, HookedOperator):
        given = HookedOperator(followed(aslinearoperator)(given), followed)
    length = given.shape[product == "matvec"]
    try:
        return matrix_free(given.method(product), length, dtype)
    except UnsupportedError:
        if (real := given.as_it_is()) is None:
            raise
    return matrix_free(partial(_unfollowed, real, product, is_hermitian), length, dtype)


def matrix_free(times: Callable[[Any], Any], length: int, dtype: Any) -> tuple[MatrixFree, Data]:
    """The operator that `times` applies to a traced vector, and the data that it closes over."""

    def product(x: Any) -> Any:
        return as_static(times(x)).astype(dtype, casting="same_kind")

    x = irregular((length,)).astype(dtype)
    with current().callees.without_effects("the product of an operator that a solver takes"):
        function, data = outline(product, x)
    function(x, *data)  # Only its checks stay, so that one which fails records again.
    return MatrixFree(function, [k for k, a in enumerate(data) if is_ever_active(a)]), tuple(data)


def _unfollowed(real: LinearOperator, product: str, is_hermitian: bool, x: Any) -> Any:
    """A product of an external operator that runs in Python, and holds nothing that varies."""
    is_adjoint = product == "rmatvec"

    def run(x: Any) -> Any:
        try:
            return getattr(real, product)(x.copy())
        except NotImplementedError:
            if is_hermitian:
                return real.matvec(x.copy())
            raise UnsupportedError(
                f"The derivative needs the adjoint of {real!r}, whose code pyad can't follow.\n"
                "Give that operator an `rmatvec`."
            ) from None

    def multiply(x: Any) -> Any:
        return routine("LinearOperator", run, [x], [((real.shape[is_adjoint],), x.dtype)])

    def pushforward(x: Any, y: Any, dx: Any) -> Any:
        return _unfollowed(real, product, is_hermitian, dx)

    def pullback(x: Any, y: Any, dy: Any) -> Any:
        return _unfollowed(real, "matvec" if is_adjoint else "rmatvec", is_hermitian, dy)

    return with_rules("LinearOperator", multiply, [x], pushforward, pullback)[0]
