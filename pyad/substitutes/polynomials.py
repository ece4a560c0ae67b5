"""NumPy's polynomial classes, for coefficients that are differentiated."""

from __future__ import annotations

from typing import Any

import numpy as np

__all__ = ["Polynomial", "poly1d"]


class _Series:
    """`falling` has the highest power first. Leading zeros stay, for they may have derivatives."""

    __array_ufunc__ = None
    falling: Any

    def _like(self, falling: Any) -> Any:
        raise NotImplementedError

    def __call__(self, x: Any) -> Any:
        return np.polyval(self.falling, x)

    def deriv(self, m: int = 1) -> Any:
        is_zero = m >= len(self.falling)
        return self._like(0 * self.falling[:1] if is_zero else np.polyder(self.falling, m))

    def integ(self, m: int = 1) -> Any:
        return self._like(np.polyint(self.falling, m))

    def _other(self, other: Any) -> Any:
        return other.falling if type(other) is type(self) else np.array([float(other)])

    def __neg__(self) -> Any:
        return self._like(-self.falling)

    def __add__(self, other: Any) -> Any:
        return self._like(np.polyadd(self.falling, self._other(other)))

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return self._like(np.convolve(self.falling, self._other(other)))

    def __truediv__(self, number: Any) -> Any:
        return self._like(self.falling / float(number))

    __radd__, __rmul__ = __add__, __mul__


class poly1d(_Series):
    def __init__(self, c_or_r: Any, r: bool = False) -> None:
        self.falling = np.poly(c_or_r) if r else np.atleast_1d(c_or_r)
        self.c = self.coef = self.coeffs = self.coefficients = self.falling

    def _like(self, falling: Any) -> Any:
        return poly1d(falling)

    @property
    def roots(self) -> Any:
        return np.roots(self.falling)

    r = roots


class Polynomial(_Series):
    def __init__(self, coef: Any) -> None:
        self.coef = np.array(coef, ndmin=1) + 0.0

    @property
    def falling(self) -> Any:
        return self.coef[::-1]

    def _like(self, falling: Any) -> Any:
        return Polynomial(falling[::-1])

    def roots(self) -> Any:
        return np.sort(np.roots(self.falling))
