"""Element rules, and `Term`, in which they are written as ordinary NumPy formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from pyad import _core
from pyad.tracing.elements import Element, Pair, convert, literal, parts, real, select
from pyad.tracing.trace import unsupported

Rule = Callable[..., Element]

RULES: dict[tuple[str, str], Rule] = {}
"""By the name of a ufunc and the dtype kind of its operands, which all have one dtype."""


def rule_for(name: str, kind: str) -> Rule:
    try:
        return RULES[name, kind]
    except KeyError:
        kinds = {"b": "bool", "f": "floating-point", "c": "complex"}
        raise unsupported(f"`{name}` of {kinds.get(kind, 'integer')} data") from None


def primitive(name: str, kinds: str, op: str | None = None) -> None:
    """Define the ufunc `name` as an operation of the core."""

    def rule(*operands: _core.Expr) -> Element:
        return _core.apply(op or name, *operands)

    RULES.update({(name, kind): rule for kind in kinds})


def formula(name: str, kinds: str, body: Callable[..., Any]) -> None:
    """Define the ufunc `name` by a function of terms."""

    def rule(*operands: Element) -> Element:
        value: Element = body(*map(Term, operands)).value
        return value

    RULES.update({(name, kind): rule for kind in kinds})


def in_double(body: Callable[..., Any]) -> Callable[..., Any]:
    """A real formula, worked in double precision and then rounded, as SciPy's are."""
    return lambda *terms: cast(body(*(cast(x, np.float64) for x in terms)), terms[0].dtype)


class Term(NDArrayOperatorsMixin):
    """One element. Ufuncs and operators apply their rules; numbers adopt its dtype."""

    __slots__ = ("value",)

    def __init__(self, value: Element) -> None:
        self.value = value

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = np.dtype(parts(self.value)[0].dtype)
        return np.promote_types(dtype, np.complex64) if isinstance(self.value, Pair) else dtype

    @property
    def real(self) -> Any:
        return Term(parts(self.value)[0])

    @property
    def imag(self) -> Any:
        return Term(self.value.imag if isinstance(self.value, Pair) else literal(0, self.dtype))

    @property
    def is_zero(self) -> bool:
        """Whether it is the constant zero."""
        return all(part.constant == 0 for part in parts(self.value))

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *operands: Any, **options: Any) -> Any:
        return apply(ufunc.__name__, *operands)


def _unified(operands: tuple[Any, ...]) -> tuple[np.dtype[Any], list[Element]]:
    dtype = np.result_type(*(x.dtype if isinstance(x, Term) else x for x in operands))
    return dtype, [
        convert(x.value, dtype) if isinstance(x, Term) else literal(x, dtype) for x in operands
    ]


def apply(name: str, *operands: Any) -> Any:
    dtype, values = _unified(operands)
    return Term(rule_for(name, dtype.kind)(*values))


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return Term(select(real(condition.value), *_unified((chosen, otherwise))[1]))


def with_derivative(value: Any, smooth: Any) -> Any:
    """`value`, with the derivatives of `smooth`: the same function, in a form that suits them."""
    return apply("with_derivative", value, smooth)


def pair(real_part: Any, imaginary_part: Any) -> Any:
    return Term(Pair(*map(real, _unified((real_part, imaginary_part))[1])))


def cast(term: Any, dtype: Any) -> Any:
    return Term(convert(term.value, np.dtype(dtype)))
