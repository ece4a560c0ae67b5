"""NumPy's polynomial classes, for coefficients that are differentiated."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyad.library.numpy.trimming import trimmed, untrimmed
from pyad.polyfills import Floats, Truth

__all__ = ["Polynomial", "poly1d"]

_NUMPYS = (np.ndarray, np.generic)


class _Arithmetic:
    """A polynomial, highest power first. Leading zeros stay, for they may have derivatives."""

    falling: Any

    def _like(self, falling: np.ndarray) -> Any:
        """A result of arithmetic."""
        raise NotImplementedError

    def _other(self, other: Any) -> np.ndarray:
        """The coefficients of the other operand, as in `falling`."""
        raise NotImplementedError

    def _at(self, x: Any) -> Any:
        if not isinstance(x, np.poly1d | np.polynomial.Polynomial):
            return np.polyval(self.falling, x)
        value = x * 0
        for coefficient in self.falling:
            value = value * x + coefficient
        return value

    def __add__(self, other: Any) -> Any:
        return self._like(np.polyadd(self.falling, self._other(other)))

    def __sub__(self, other: Any) -> Any:
        return self._like(np.polysub(self.falling, self._other(other)))

    def __mul__(self, other: Any) -> Any:
        return self._like(np.convolve(self.falling, self._other(other)))

    def __pow__(self, power: Any) -> Any:
        if int(power) != power or power < 0:
            raise ValueError("Power to non-negative integers only.")
        product = np.ones(1, self.falling.dtype)
        for _ in range(int(power)):
            product = np.convolve(product, self.falling)
        return self._like(product)

    def __ne__(self, other: object) -> bool:
        return not self == other


class poly1d(_Arithmetic, np.poly1d):
    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        is_copy = isinstance(c_or_r, np.poly1d)
        self.falling = self._other(np.poly(c_or_r) if r and not is_copy else c_or_r)
        self._variable = variable or (c_or_r.variable if is_copy else "x")

    def _like(self, falling: np.ndarray) -> Any:
        return poly1d(falling)

    def _other(self, other: Any) -> np.ndarray:
        if isinstance(other, np.poly1d):
            return other.falling if isinstance(other, poly1d) else other.coeffs
        falling = untrimmed(np.atleast_1d(other))
        return falling if falling.ndim == 1 and len(falling) else trimmed(falling)

    @property
    def coeffs(self) -> Any:
        return trimmed(self.falling)

    @coeffs.setter
    def coeffs(self, value: Floats) -> None:
        if value is not self.falling:  # which it is after `p.coeffs *= 2`
            raise AttributeError("Cannot set attribute")

    c = coef = coefficients = _coeffs = coeffs

    @property
    def variable(self) -> str:
        return self._variable

    @property
    def order(self) -> int:
        return len(self.coeffs) - 1

    @property
    def roots(self) -> np.ndarray:
        return np.roots(self.falling)

    o, r = order, roots

    def __call__(self, val: Any) -> Any:
        return self._at(val)

    def deriv(self, m: Any = 1) -> Any:
        return poly1d(np.polyder(self.falling, m))

    def integ(self, m: Any = 1, k: Any = 0) -> Any:
        return poly1d(np.polyint(self.falling, m, k))

    def __neg__(self) -> Any:
        return poly1d(-self.falling)

    def __mul__(self, other: Any) -> Any:
        return poly1d(self.falling * other) if np.isscalar(other) else super().__mul__(other)

    def __truediv__(self, other: Any) -> Any:
        if np.isscalar(other):
            return poly1d(self.falling / other)
        quotient, rest = np.polydiv(self.coeffs, poly1d(other).coeffs)
        return poly1d(quotient), poly1d(rest)

    # To NumPy's arrays and scalars, a `poly1d` on their right is just its coefficients.

    def __radd__(self, other: Any) -> Any:
        return other + self.coeffs if isinstance(other, _NUMPYS) else self + other

    def __rsub__(self, other: Any) -> Any:
        return other - self.coeffs if isinstance(other, _NUMPYS) else -self + other

    def __rmul__(self, other: Any) -> Any:
        return other * self.coeffs if isinstance(other, _NUMPYS) else self * other

    def __rtruediv__(self, other: Any) -> Any:
        if isinstance(other, _NUMPYS):
            return other / self.coeffs
        return poly1d(other / self.coeffs) if np.isscalar(other) else poly1d(other) / self

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, np.poly1d):
            return False
        mine, theirs = self.coeffs, other.coeffs
        return len(mine) == len(theirs) and (mine == theirs).all()

    def __len__(self) -> int:
        return self.order

    def __iter__(self) -> Any:
        return iter(self.coeffs)

    def __getitem__(self, power: int) -> Any:
        is_held = 0 <= power < len(self.falling)
        return self.falling[-1 - power] if is_held else self.falling.dtype.type(0)

    def __setitem__(self, power: int, value: float) -> None:
        if power < 0:
            raise ValueError("Does not support negative powers.")
        if power >= len(self.falling):
            self.falling = np.pad(self.falling, (power + 1 - len(self.falling), 0))
        self.falling[-1 - power] = value


def _floats(values: ArrayLike) -> Floats:
    values = np.array(values, ndmin=1) + 0.0
    if values.ndim != 1 or not len(values):
        raise ValueError("Coefficient array is empty, or is not 1-d")
    return values


class Polynomial(_Arithmetic, np.polynomial.Polynomial):
    def __init__(
        self, coef: ArrayLike, domain: Any = None, window: Any = None, symbol: str = "x"
    ) -> None:
        self.coef = _floats(coef)
        self.domain = _floats([-1, 1] if domain is None else domain)
        self.window = _floats([-1, 1] if window is None else window)
        self._symbol = symbol
        if len(self.domain) != 2 or len(self.window) != 2:
            raise ValueError("The domain and the window must have two elements each.")

    @property
    def coef(self) -> Any:
        """NumPy trims the results of arithmetic, but not what it is given."""
        return (trimmed(self.falling) if self._trims else self.falling)[::-1]

    @coef.setter
    def coef(self, value: np.ndarray) -> None:
        self.falling, self._trims = value[::-1], False

    def _like(self, falling: np.ndarray, trims: bool = True) -> Any:
        made = Polynomial(falling[::-1], self.domain, self.window, self._symbol)
        made._trims = trims
        return made

    def _has_the_axes_of(self, other: Any) -> Truth:
        is_placed = np.all((self.domain == other.domain) & (self.window == other.window))
        return is_placed and self._symbol == other._symbol

    def _other(self, other: Any) -> np.ndarray:
        if not isinstance(other, np.polynomial.Polynomial):
            return _floats(other)[::-1]
        if not self._has_the_axes_of(other):
            raise TypeError("Domains, windows or symbols differ")
        return other.falling if isinstance(other, Polynomial) else other.coef[::-1]

    def mapparms(self) -> tuple[float, float]:
        (a, b), (low, high) = self.domain, self.window
        return (b * low - a * high) / (b - a), (high - low) / (b - a)

    def __call__(self, arg: Any) -> Any:
        offset, scale = self.mapparms()
        return self._at((np.asarray(arg) if type(arg) in (list, tuple) else arg) * scale + offset)

    def deriv(self, m: Any = 1) -> Any:
        is_zero = m >= len(self.falling)
        falling = 0 * self.falling[-1:] if is_zero else np.polyder(self.falling, m)
        return self._like(
            (falling * self.mapparms()[1] ** m).astype(self.falling.dtype), self._trims
        )

    def integ(self, m: Any = 1, k: Any = (), lbnd: Any = None) -> Any:
        starts = list(k) if np.iterable(k) else [k]
        if len(starts) > m:
            raise ValueError("The order must be at least the number of integration constants")
        if m == 0:
            return self.copy()
        offset, scale = self.mapparms()
        falling = np.polyint(self.falling / scale).astype(self.falling.dtype)
        at_bound = 0 if lbnd is None else np.polyval(falling, offset + scale * lbnd)
        falling[-1] = (starts[0] if starts else 0) - at_bound
        once = self._like(falling, self._trims or len(self.falling) == 1)
        return once.integ(m - 1, starts[1:], lbnd)

    def roots(self) -> np.ndarray:
        offset, scale = self.mapparms()
        return (np.sort(np.roots(self.falling)) - offset) / scale

    def copy(self) -> Any:
        return self._like(self.falling, self._trims)

    def degree(self) -> int:
        return len(self) - 1

    def __neg__(self) -> Any:
        return self._like(-self.falling, self._trims)

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __truediv__(self, number: Any) -> Any:
        if not np.isscalar(number):
            raise TypeError("a polynomial can only be divided by a number")
        if number == 0:
            raise ZeroDivisionError
        return self._like(self.falling / _floats(number))

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, np.polynomial.Polynomial) or len(self) != len(other.coef):
            return False
        return bool(self._has_the_axes_of(other) and np.all(self.coef == other.coef))

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Any:
        return iter(self.coef)
