"""The linear operators that iterative solvers take: matrices, and functions that apply one.

An `Operator` holds no tracer, so rules may keep it. What it is made of is its *data*, a tuple of
arrays that travels beside it: traced ones in a rule, and plain ones in a call to Python.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from pyad.errors import UnsupportedError
from pyad.library.base.custom_calls import routine, with_rules
from pyad.library.base.elementwise import stop_gradient
from pyad.library.base.intrinsics import irregular
from pyad.library.base.operands import as_static
from pyad.library.base.outlined import Outlined, followed, outline
from pyad.library.base.subprograms import Subprogram
from pyad.library.numpy.creation import zeros_like
from pyad.library.scipy.linear_operators import HookedOperator
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.library.scipy.sparse_solve import Pattern
from pyad.support.pytree import leaves, map_leaves
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import is_ever_active
from pyad.tracing.subfunctions import Spec, spec_of, traced_function, transposed
from pyad.tracing.trace import current

Data: TypeAlias = tuple[Any, ...]
"""Also its tangent or cotangent, which has None wherever there can be none."""


class Operator(abc.ABC):
    """A linear function of a vector, which depends on the data at the positions `wrt`."""

    shape: tuple[int, ...]
    wrt: Sequence[int] = (0,)

    @abc.abstractmethod
    def times(self, data: Data, x: Any) -> Any:
        """The product with a vector, on tracers."""

    @abc.abstractmethod
    def bound(self, data: Data) -> Any:
        """What SciPy is given, for plain data."""

    @abc.abstractmethod
    def transposed(self) -> Operator:
        """The plain transpose, for the same data."""

    @abc.abstractmethod
    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        """The change of `times`, for a fixed `x`."""

    @abc.abstractmethod
    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        """The transpose of `tangent`."""

    @abc.abstractmethod
    def magnitudes(self, data: Data, x: Any) -> Any:
        """About how large the terms are that `times` sums."""

    def adjoint_times(self, data: Data, y: Any) -> Any:
        return self.transposed().times(data, y.conj()).conj()

    def varies(self, change: Data) -> Any:
        """Whether any of this tangent is not zero."""
        return as_static(sum(change[k].any() for k in self.wrt)) != 0


class Matrix(Operator):
    """An operator that is linear in its one array of data."""

    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        return self.times(change, x)

    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        return tuple(transposed(lambda x, *a: self.times(a, x), [x], data, [seed]))

    def magnitudes(self, data: Data, x: Any) -> Any:
        return self.times((abs(data[0]),), abs(x))


class Dense(Matrix):
    def __init__(self, shape: tuple[int, ...], *, is_transposed: bool = False) -> None:
        self.shape, self._is_transposed = shape, is_transposed

    def times(self, data: Data, x: Any) -> Any:
        return self.bound(data) @ x

    def bound(self, data: Data) -> Any:
        return data[0].T if self._is_transposed else data[0]

    def transposed(self) -> Dense:
        return Dense(self.shape[::-1], is_transposed=not self._is_transposed)


class Sparse(Matrix):
    """Its entries are in the order of their rows, or if it `is_transposed`, of their columns."""

    def __init__(self, pattern: Pattern, indices: tuple[Any, Any], *, is_transposed: bool) -> None:
        self.shape, self._pattern = pattern.shape, pattern
        self._indices, self._is_transposed = indices, is_transposed

    @classmethod
    def of(cls, matrix: SparseMatrix) -> tuple[Sparse, Array]:
        """The operator and its values, in an order that SciPy takes with no copy."""
        if not (np.diff(matrix.rows) >= 0).all():
            if (np.diff(matrix.columns) >= 0).all():
                flipped, values = cls.of(matrix.T)
                return flipped.transposed(), values
            matrix = matrix.merged(scipy.sparse.csr_array)
        starts = np.searchsorted(matrix.rows, np.arange(matrix.shape[0] + 1))
        index = np.int32 if max(*matrix.shape, starts[-1]) < 2**31 else np.int64
        indices = matrix.columns.astype(index), starts.astype(index)
        pattern = Pattern(matrix.shape, matrix.rows, matrix.columns)
        return cls(pattern, indices, is_transposed=False), matrix.values

    def times(self, data: Data, x: Any) -> Any:
        return self._pattern.times(data[0], x)

    def bound(self, data: Data) -> Any:
        kind = scipy.sparse.csc_array if self._is_transposed else scipy.sparse.csr_array
        matrix = kind((data[0], *self._indices), self.shape)
        # SciPy would put them in order in place.
        return matrix if matrix.has_canonical_format else matrix.copy()

    def transposed(self) -> Sparse:
        flipped = self._pattern.transposed()
        return Sparse(flipped, self._indices, is_transposed=not self._is_transposed)


class MatrixFree(Operator):
    """A function of a vector and of the data, which SciPy runs as a program of its own."""

    def __init__(self, function: Outlined, wrt: Sequence[int]) -> None:
        self.shape, self.wrt = (function.outputs[0][0][0], function.inputs[0][0][0]), wrt
        self._function, self._program = function, Subprogram(function)

    @classmethod
    def of(
        cls, times: Callable[[Data, Any], Any], data: Data, wrt: Sequence[int], vector: Spec
    ) -> MatrixFree:
        """The operator that the library's own tracer code applies."""
        inputs = [vector, *map(spec_of, data)]
        function, outputs = traced_function("operator", inputs, lambda x, *a: times(a, x))
        return cls(Outlined(function, inputs, outputs, current().callees.compiles), wrt)

    def times(self, data: Data, x: Any) -> Any:
        return self._function(x, *data)[0]

    def bound(self, data: Data) -> Any:
        def rmatvec(y: Any) -> Any:
            return self._transpose._program(y.conj(), *data).conj()

        dtype = self._function.inputs[0][1]
        return LinearOperator(self.shape, self._program.bound(*data), rmatvec, dtype=dtype)

    def transposed(self) -> MatrixFree:
        return self._transpose

    def held(self) -> MatrixFree:
        """The same operator, with no derivative in its data."""
        return MatrixFree(self._function.composed(self._with_data_held), ())

    def _with_data_held(self, x: Any, *data: Any) -> Any:
        return self._function(x, *map(stop_gradient, data))

    def tangent(self, data: Data, change: Data, x: Any) -> Any:
        if not self.wrt:
            return zeros_like(x, shape=self.shape[0])
        return self._pushforward(x, *data, *(change[k] for k in self.wrt))[0]

    def cotangent(self, data: Data, x: Any, seed: Any) -> Data:
        shares = (
            dict(zip(self.wrt, self._pullback(x, *data, seed), strict=True)) if self.wrt else {}
        )
        return tuple(map(shares.get, range(len(data))))

    def magnitudes(self, data: Data, x: Any) -> Any:
        return abs(self.times(data, irregular(x.shape).astype(x.dtype) * x))

    @cached_property
    def _transpose(self) -> MatrixFree:
        (shape, dtype), *specs = self._function.inputs
        pullback = self._function.pullback([0])

        def body(y: Any, *data: Any) -> Any:
            # Any point will do but zero, which a function may treat apart.
            return pullback(irregular(tuple(shape)).astype(dtype), *data, y.conj())[0].conj()

        flipped = MatrixFree(pullback.composed(body, [self._function.outputs[0], *specs]), self.wrt)
        vars(flipped)["_transpose"] = self
        return flipped

    @cached_property
    def _pushforward(self) -> Outlined:
        return self._function.pushforward([k + 1 for k in self.wrt])

    @cached_property
    def _pullback(self) -> Outlined:
        return self._function.pullback([k + 1 for k in self.wrt])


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
    real = real if product == "matvec" else real.H
    return matrix_free(lambda x: _unfollowed(real, is_hermitian, x), length, dtype)


def matrix_free(times: Callable[[Any], Any], length: int, dtype: Any) -> tuple[MatrixFree, Data]:
    """The operator that `times` applies to a traced vector, and the data that it closes over."""

    def product(x: Any) -> Any:
        return as_static(times(x)).astype(dtype, casting="same_kind")

    x = irregular((length,)).astype(dtype)
    function, data = outline(product, x)
    function(x, *data)  # Only its checks stay, so that one which fails records again.
    return MatrixFree(function, [k for k, a in enumerate(data) if is_ever_active(a)]), tuple(data)


def _unfollowed(real: LinearOperator, is_hermitian: bool, x: Any) -> Any:
    """The product with an external operator that runs in Python, and holds nothing that varies."""

    def matvec(x: Any) -> Any:
        try:
            return real.matvec(x.copy())
        except (NotImplementedError, TypeError):  # as the adjoint of one with no `rmatvec` raises
            if not is_hermitian:
                raise
            return real.rmatvec(x.copy())

    def multiply(x: Any) -> Any:
        return routine("LinearOperator", matvec, [x], [(real.shape[:1], x.dtype)])

    def pushforward(x: Any, y: Any, dx: Any) -> Any:
        return _unfollowed(real, is_hermitian, dx)

    def pullback(x: Any, y: Any, dy: Any) -> Any:
        return _unfollowed(real.H, is_hermitian, dy)

    return with_rules("LinearOperator", multiply, [x], pushforward, pullback)[0]


def added(first: Data, second: Data) -> Data:
    """The sum of two cotangents of one operator's data."""
    return tuple(None if a is None else a + b for a, b in zip(first, second, strict=True))


def structured(function: Callable[..., Any], inputs: Sequence[Any]) -> Callable[..., Any]:
    """`function`, taking the leaves of such `inputs` in their place. Further arguments follow."""
    skeleton = map_leaves(tuple(inputs), lambda _: None)

    def call(*values: Any) -> Any:
        rest = iter(values)
        return function(*map_leaves(skeleton, lambda _: next(rest)), *rest)

    return call


def with_structured_rules(
    name: str,
    body: Callable[..., Any],
    inputs: Sequence[Any],
    pushforward: Callable[..., Any],
    pullback: Callable[..., Any] | None = None,
) -> list[Array]:
    """`with_rules`, where an input may be `Data`. Derivatives have the structure of the inputs.

    The rules are `pushforward(inputs, outputs, tangents)` and, if just one output is of floats,
    `pullback(inputs, outputs, cotangent)`. That may give None for zeros.
    """
    is_float = map_leaves(tuple(inputs), lambda x: x.dtype.kind in "fc")
    count, floats = len(leaves(is_float)), sum(leaves(is_float))
    regrouped = structured(lambda *parts: parts, inputs)

    def forward(*values: Array) -> Any:
        changes = iter(values[-floats:])
        tangents = map_leaves(is_float, lambda has: next(changes) if has else None)
        return pushforward(regrouped(*values[:count]), values[count:-floats], tangents)

    def backward(*values: Any) -> Any:
        assert pullback is not None
        shares = pullback(regrouped(*values[:count]), values[count:-1], values[-1])
        triples = zip(leaves(is_float), values[:count], leaves(shares), strict=True)
        return [zeros_like(x) if share is None else share for has, x, share in triples if has]

    given = leaves(tuple(inputs))
    return with_rules(name, structured(body, inputs), given, forward, pullback and backward)
