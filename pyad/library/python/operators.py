"""Python's operators and conversions on tracers."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pyad import _core
from pyad.library.base import arithmetic
from pyad.library.base.elementwise import call_ufunc, elementwise, operands_of, scalar_result
from pyad.library.base.operands import SEQUENCES, Operand, copied, operand, shape_of
from pyad.library.numpy.products import matmul
from pyad.tracing.arrays import Array
from pyad.tracing.concretisation import concrete, fixed_length, for_text
from pyad.tracing.registry import METHODS, ArrayHolder, method
from pyad.tracing.scalars import PYTHON_DTYPES, Scalar, number_type
from pyad.tracing.subclass_arrays import SubclassArray
from pyad.tracing.trace import escaped, running, unsupported

ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "invert": np.invert,
    "neg": np.negative,
    "pos": np.positive,
}


def _double_types(*, compares: bool, python_raises: bool = False) -> dict[tuple[type, type], type]:
    """The result's type, for each pair of Python's and NumPy's doubles."""
    numpy_result: type = np.bool_ if compares else np.float64
    pairs: list[tuple[type, type]] = [
        (np.float64, np.float64),
        (np.float64, float),
        (float, np.float64),
    ]
    types = dict.fromkeys(pairs, numpy_result)
    return types if python_raises else types | {(float, float): bool if compares else float}


# Operations on two doubles make up most of an unrolled recording, and need no promotion or check.
_SHORTCUTS = {
    **{name: _double_types(compares=False) for name in ("add", "subtract", "multiply")},
    **{ufunc.__name__: _double_types(compares=True) for ufunc in COMPARISONS.values()},
    "divide": _double_types(compares=False, python_raises=True),
}


def _double_operation(name: str, tracer: Any, other: Any, pytype: type, reflected: bool) -> Any:
    trace, depth, is_traced = running(), tracer.depth, type(other) is Scalar
    value = other.expr if is_traced else _core.constant(float(other), "float64")
    depth = max(depth, other.depth) if is_traced else depth
    if tracer.owner is not trace or (is_traced and other.owner is not trace):
        raise escaped()
    a, b = (value, tracer.expr) if reflected else (tracer.expr, value)
    return scalar_result(_core.apply(name, a, b), pytype, depth)


def _is_python_number(value: Any) -> bool:
    return (value.pytype if type(value) is Scalar else number_type(value)) in PYTHON_DTYPES


def _is_operand(value: Any) -> bool:
    return isinstance(value, (Scalar, Array, np.ndarray)) or number_type(value) is not None


def _accepts(tracer: Operand, other: Any, ufunc: np.ufunc) -> bool:
    """Whether the real value would take `other`, or leave the operation to it."""
    if _is_operand(other):
        return True
    if isinstance(tracer, Scalar) and (tracer.weak or ufunc is np.multiply):
        return False
    return isinstance(other, SEQUENCES)


def _with_exact_number(special: str, tracer: Scalar, other: Any, reflected: bool) -> Any:
    """An operator between a traced number and one such as a `Fraction` or a `Decimal`."""
    if tracer.dtype.kind in "fc" and isinstance(other, numbers.Rational) and special in ARITHMETIC:
        pair = (
            tracer if tracer.weak else tracer.item(),
            float(other),
        )  # as Python does, so the derivative is kept
    else:
        pair = concrete(tracer, f"it meets a {type(other).__name__}"), other
    return getattr(operator, f"__{special}__")(*(pair[::-1] if reflected else pair))


def _binary(
    special: str, ufunc: np.ufunc, *, reflected: bool = False
) -> Callable[[Operand, Any], Any]:
    name = ufunc.__name__

    shortcuts = _SHORTCUTS.get(name, {})

    def operate(tracer: Operand, other: Any) -> Any:
        if type(tracer) is Scalar:
            kind = type(other)
            if kind is int and abs(other) < 2**53:  # it is exactly that float
                kind = float
            pytype = shortcuts.get((tracer.pytype, other.pytype if kind is Scalar else kind))
            if pytype is not None:
                return _double_operation(name, tracer, other, pytype, reflected)
        if (
            isinstance(tracer, Scalar)
            and isinstance(other, numbers.Number)
            and not _is_operand(other)
        ):
            return _with_exact_number(special, tracer, other, reflected)
        if not _accepts(tracer, other, ufunc):
            return NotImplemented
        a, b = (other, tracer) if reflected else (tracer, other)
        if ufunc is np.matmul:
            return matmul(a, b)
        if _is_python_number(a) and _is_python_number(b):
            return arithmetic.binary(name, *operands_of((a, b), ufunc))  # type: ignore[arg-type]
        return elementwise(ufunc, a, b)

    return operate


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    def operate(array: Array, other: Any) -> Any:
        if type(other) is SubclassArray:
            return array.owner.subclasses.call(ufunc, (array, other), {"out": (array,)})
        if isinstance(other, ArrayHolder):
            return other.take_call(ufunc, (array, other), {"out": array})
        if not _accepts(array, other, ufunc):
            return NotImplemented
        if ufunc is np.matmul:
            return matmul(array, other, out=array)
        return call_ufunc(ufunc, array, other, out=array)

    return operate


def _unary(ufunc: np.ufunc) -> Callable[[Operand], Any]:
    def operate(tracer: Operand) -> Any:
        x = operand(tracer)
        if isinstance(x, Scalar) and x.weak:
            return arithmetic.unary(ufunc.__name__, x)
        return elementwise(ufunc, x)

    return operate


for _name, _ufunc in (ARITHMETIC | {"matmul": np.matmul}).items():
    METHODS[f"__{_name}__"] = _binary(_name, _ufunc)
    METHODS[f"__r{_name}__"] = _binary(_name, _ufunc, reflected=True)
    METHODS[f"__i{_name}__"] = _in_place(_ufunc)
METHODS.update({f"__{name}__": _binary(name, ufunc) for name, ufunc in COMPARISONS.items()})
METHODS.update({f"__{name}__": _unary(ufunc) for name, ufunc in UNARY.items()})
METHODS["__divmod__"] = lambda a, b: (a // b, a % b)
METHODS["__rdivmod__"] = lambda b, a: (a // b, a % b)


def only_element(tracer: Operand) -> Scalar:
    """The scalar that an array with no axes converts to."""
    if isinstance(tracer, Scalar):
        return tracer
    if tracer.dims:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    scalar: Scalar = tracer[()]
    return scalar


def truth_of(tracer: Operand) -> Any:
    """`bool(tracer)`, as a traced Python bool unless it is known."""
    if tracer.dims:
        shape = shape_of(tracer)
        if set(shape) != {1}:
            what = "an empty array" if 0 in shape else "an array with more than one element"
            raise ValueError(f"The truth value of {what} is ambiguous. Use a.any() or a.all()")
        tracer = tracer[(0,) * len(shape)]
    return arithmetic.converted(only_element(tracer), bool)


@method("__bool__")
def _bool(tracer: Operand) -> bool:
    return bool(concrete(truth_of(tracer), "a branch depends on the value"))


@method("__index__")
def _index(tracer: Operand) -> int:
    if tracer.dtype.kind not in "iu" and tracer.pytype is not bool:
        raise TypeError(f"{tracer.pytype.__name__!r} object cannot be interpreted as an integer")
    return int(concrete(only_element(tracer), "Python needs the integer"))


@method("__int__")
def _int(tracer: Operand) -> int:
    return int(
        concrete(arithmetic.converted(only_element(tracer), int), "Python needs the integer")
    )


METHODS["__float__"] = lambda tracer: float(concrete(only_element(tracer), "float() in C code"))
METHODS["__complex__"] = lambda tracer: complex(
    concrete(only_element(tracer), "complex() in C code")
)
METHODS["__hash__"] = lambda tracer: hash(concrete(tracer, "the value is used as a key"))
METHODS["__str__"] = lambda tracer: str(for_text(tracer))
METHODS["__repr__"] = lambda tracer: repr(for_text(tracer))
METHODS["__format__"] = lambda x, spec: format(for_text(x), spec)


@method("__array__")
def _array(tracer: Operand, dtype: Any = None, copy: bool | None = None) -> Any:
    if copy is False:
        raise unsupported("code that needs the memory of a traced array")
    # Unless the caller asked for a copy it is read-only, so that no write is lost.
    return np.array(concrete(tracer, "an array is given to code outside NumPy"), dtype, copy=copy)


@method("__copy__", "__deepcopy__")
def _copy(tracer: Operand, memo: Any = None) -> Operand:
    return copied(tracer) if isinstance(tracer, Array) else tracer


@method("__len__")
def _len(array: Array) -> int:
    if not array.dims:
        raise TypeError("len() of unsized object")
    return fixed_length(array.dims[0])


@method("__iter__")
def _iter(array: Array) -> Iterator[Any]:
    if not array.dims:
        raise TypeError("iteration over a 0-d array")
    return (array[k] for k in range(len(array)))


@method("__reversed__")
def _reversed(array: Array) -> Iterator[Any]:
    return (array[k] for k in reversed(range(len(array))))


@method("__contains__")
def _contains(array: Array, value: Any) -> bool:
    return operator.truth(np.any(array == value))
