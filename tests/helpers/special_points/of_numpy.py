"""The rows of NumPy, `math` and `cmath`."""

import cmath
import math
from functools import partial

import mpmath as mp
import numpy as np

from special_points.rows import (
    COMPLEX,
    FAR,
    INF,
    LINE,
    NEAR,
    PARTS,
    PLANE,
    POLES,
    SHORT,
    TAILS,
    Row,
    grid,
    log_sum_exp,
    of_complex,
    of_mpc,
    signed,
)

ROWS = {}


def one_by_one(function, dtype=float):
    """A function of Python's numbers, over arrays."""

    def each(*arrays):
        y = np.zeros(len(arrays[0]), dtype)
        for i in range(len(y)):
            y[i] = function(*[x[i].item() for x in arrays])
        return y

    return each


def without_errors(function, points):
    def works(point):
        try:
            return function(*point) is not None
        except (ValueError, ArithmeticError):
            return False

    return list(filter(works, points))


def floored_remainder(a, b):
    return a - b * mp.floor(a / b)


def trunc(x):
    return mp.sign(x) * mp.floor(abs(x))


ARC = {name: "arc" + name[1:] for name in "asin acos atan atan2 asinh acosh atanh".split()}
PYTHON_NAMES = {theirs: name for name, theirs in ARC.items()} | {"power": "pow"}
IN_MPMATH = """sqrt exp expm1 log log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh
atanh"""
ANALYTIC = {ARC.get(name, name): getattr(mp, name) for name in IN_MPMATH.split()} | {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "conjugate": mp.conj,
    "absolute": abs,
    "sign": mp.sign,
    "sinc": mp.sincpi,
    "angle": mp.arg,
}
UNARY = ANALYTIC | {
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "fabs": abs,
    "floor": mp.floor,
    "ceil": mp.ceil,
    "trunc": trunc,
    "rint": mp.nint,
    "deg2rad": mp.radians,
    "radians": mp.radians,
    "rad2deg": mp.degrees,
    "degrees": mp.degrees,
    "i0": partial(mp.besseli, 0),
}
ARITHMETIC = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "power": mp.power,
    "float_power": mp.power,
}
BINARY = ARITHMETIC | {
    "floor_divide": lambda a, b: mp.floor(a / b),
    "remainder": floored_remainder,
    "fmod": lambda a, b: a - b * trunc(a / b),
    "maximum": max,
    "minimum": min,
    "fmax": max,
    "fmin": min,
    "arctan2": mp.atan2,
    "hypot": mp.hypot,
    "logaddexp": log_sum_exp,
    "logaddexp2": lambda a, b: log_sum_exp(a * mp.ln2, b * mp.ln2) / mp.ln2,
    "copysign": lambda a, b: abs(a) * mp.sign(b),
    "heaviside": lambda x, h: h if x == 0 else int(x > 0),
    "nextafter": lambda a, b: a,
}
OWN_POINTS = {
    "i0": SHORT + grid([700, -800]),
    "sinc": grid(NEAR + signed(0.31, 0.32, 20.5, INF)),
    "nextafter": grid(NEAR, [-INF, 1]),
    **dict.fromkeys(["floor", "ceil", "trunc"], grid(NEAR + FAR)),
    **dict.fromkeys(
        ["power", "float_power"], [p for p in PLANE if p not in [(-1, INF), (-1, -INF)]]
    ),
}
for name, exact in (UNARY | BINARY).items():
    points = OWN_POINTS.get(name, PLANE if name in BINARY else LINE)
    floor = name == "tanh"  # its slope comes from its value
    ROWS[f"numpy.{name}"] = Row(getattr(np, name), exact, points, floor)
    function = getattr(math, PYTHON_NAMES.get(name, name), None)
    if function not in (None, math.remainder, math.nextafter):
        allowed = without_errors(function, points)
        ROWS[f"math.{function.__name__}"] = Row(one_by_one(function), exact, allowed, floor)

NUMBERS = [(0, 0), (1, 0), (2, 0), (3, 0), (-1, 0), (0.5, 0), (0, 1), (-2, 0.5), (1, 1)]
PAIRS = [a + b for a, b in grid(NUMBERS, NUMBERS)]
for name, analytic in (ANALYTIC | ARITHMETIC).items():
    points = (
        PAIRS
        if name in ARITHMETIC
        else grid(PARTS, PARTS)
        if name in ("sinc", "square")
        else COMPLEX
    )
    exact, floor = of_mpc(analytic), name in ("tan", "tanh")
    ROWS[f"numpy.{name} complex"] = Row(of_complex(getattr(np, name)), exact, points, floor)
    if function := getattr(cmath, PYTHON_NAMES.get(name, name), None):
        allowed = without_errors(lambda x, y, f=function: f(complex(x, y)), points)
        each = of_complex(one_by_one(function, complex))
        ROWS[f"cmath.{function.__name__}"] = Row(each, exact, allowed, floor)

for p in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5, -1.5, 2.5, 1 / 3, -13):
    ROWS[f"numpy.power {p:.2g}"] = Row(lambda x, p=p: x**p, lambda x, p=p: x**p, LINE)
for p in (0.5, -0.5, 1.5):
    allowed = without_errors(lambda x, p=p: math.pow(x, p), LINE)
    each = one_by_one(lambda x, p=p: math.pow(x, p))
    ROWS[f"math.pow {p}"] = Row(each, ROWS[f"numpy.power {p}"].exact, allowed)
for n in (0, 3, -900, 2090, 5000):
    ROWS[f"numpy.ldexp {n}"] = Row(
        lambda x, n=n: np.ldexp(x, n),
        lambda x, n=n: mp.ldexp(x, n),
        [*LINE, (5e-324,)],
        has_slopes=n < 1000,
    )

SPACE = grid(*[[0, 1e-9, -1, 2]] * 3)
for name, (function, exact, points) in {
    "erf": (math.erf, mp.erf, TAILS),
    "erfc": (math.erfc, mp.erfc, TAILS),
    "gamma": (math.gamma, mp.gamma, POLES),
    "lgamma": (math.lgamma, lambda x: mp.re(mp.loggamma(x)), POLES),
    "log base": (math.log, mp.log, PLANE),
    "remainder": (math.remainder, lambda a, b: a - b * mp.nint(a / b), PLANE),
    "hypot of three": (math.hypot, lambda *x: mp.norm(x), SPACE),
    "dist": (
        lambda *x: math.dist(x, (0.0, -1.0, 0.0)),
        lambda x, y, z: mp.norm([x, y + 1, z]),
        SPACE,
    ),
    "fsum": (lambda *x: math.fsum(x), lambda *x: mp.fsum(x), SPACE),
    "prod": (lambda *x: math.prod(x), lambda *x: mp.fprod(x), SPACE),
    "modf": (lambda x: math.modf(x)[0], lambda x: x - trunc(x), LINE),
    "frexp": (lambda x: math.frexp(x)[0], lambda x: mp.frexp(x)[0], SHORT),
    "ldexp": (lambda x: math.ldexp(x, 100), lambda x: mp.ldexp(x, 100), LINE),
}.items():
    ROWS[f"math.{name}"] = Row(one_by_one(function), exact, without_errors(function, points))
for name, (function, exact) in {
    "phase": (lambda x, y: cmath.phase(complex(x, y)), lambda x, y: mp.atan2(y, x)),
    "polar": (lambda x, y: cmath.polar(complex(x, y))[0], mp.hypot),
    "rect": (cmath.rect, lambda r, angle: r * mp.expj(angle)),
    "log base": (lambda x, y: cmath.log(complex(x, y), 2j), lambda x, y: mp.log(mp.mpc(x, y), 2j)),
}.items():
    ROWS[f"cmath.{name}"] = Row(one_by_one(function, complex), exact, grid(PARTS[2:], PARTS))

ROWS["numpy.divide in a sigmoid"] = Row(
    lambda x: 1 / (1 + np.exp(x)), lambda x: 1 / (1 + mp.exp(x)), grid(NEAR + signed(40, 300, 800))
)
