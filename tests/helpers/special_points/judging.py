"""Judging an elementwise function and its first two derivatives against mpmath.

The exact derivatives are one-sided differences at 80 digits or more. Where those from the two sides
differ there is a kink or a jump, and that derivative is left unjudged. At the edge of the domain,
the one side that there is decides.
"""

import cmath
import functools
import itertools
import math

import mpmath as mp
import numpy as np

import pyad

STEP = mp.mpf(2) ** -76
# Relative, for values and for derivatives; and absolute, for the first and the second order, since
# a product on the way may underflow.
TOLERANCES = {np.float64: (2e-13, 1e-9, (1e-290, 1e-150)), np.float32: (1e-5, 2e-4, (1e-30, 1e-18))}


def _defined(exact, point, is_complex):
    try:
        value = mp.mpmathify(exact(*point))
    except (ValueError, ZeroDivisionError, OverflowError, TypeError):  # the last, for an infinity
        return None
    if not mp.isfinite(value) or (mp.im(value) and not is_complex):
        return None
    return value if is_complex else mp.re(value)


def _along(f, point, value, direction):
    """The first and second derivatives, each with its uncertainty, or `None` where it has none."""

    def estimate(h):
        near, far = (f([x + k * h * d for x, d in zip(point, direction)]) for k in (1, 2))
        if near is None or far is None:
            return None
        return (4 * near - far - 3 * value) / (2 * h), (far - 2 * near + value) / h**2

    right, left = estimate(STEP), estimate(-STEP / 8)
    right, left = right or (left and estimate(-STEP)), left or (right and estimate(STEP / 8))
    found = [None, None]
    for order, (a, b) in enumerate(zip(right or (), left or ())):
        noise = abs(value) * 64 * mp.eps / (STEP / 8) ** (order + 1)
        if abs(a - b) > 1e-11 * abs(a) + 1e-18 * max(direction) ** (order + 1) + noise:
            break
        found[order] = b, 10 * abs(a - b) + noise
    return found


@functools.cache
def _exact(exact, point, is_complex):
    """By the arguments that it is taken in, a derivative and its uncertainty."""
    sizes = [abs(math.log10(abs(x))) for x in point if x and math.isfinite(x)]
    with mp.workdps(80 + int(2 * max(sizes, default=0))):
        f = functools.partial(_defined, exact, is_complex=is_complex)
        at = [mp.mpf(x) for x in point]
        if (value := f(at)) is None:
            return {}
        found, n = {(): (value, 0)}, len(at)
        steps = {k: min(abs(x), 1) or mp.mpf(1) for k, x in enumerate(at) if mp.isfinite(x)}
        if is_complex and n == 2 and len(steps) == 2 and any(at):  # the parts of one number
            steps = dict.fromkeys(steps, min(mp.hypot(*at), 1))
        for i, h in steps.items():
            for order, pair in enumerate(_along(f, at, value, [h * (k == i) for k in range(n)]), 1):
                if pair:
                    found[(i,) * order] = pair[0] / h**order, pair[1] / h**order
        for i, j in itertools.combinations(steps, 2):
            if (i, i) in found and (j, j) in found:
                direction = [
                    steps[k] * ((k == i) + (k == j) * 0.75) if k in steps else 0 for k in range(n)
                ]
                if pair := _along(f, at, value, direction)[1]:
                    (a, da), (b, db), u, v = found[i, i], found[j, j], direction[i], direction[j]
                    mixed = pair[0] - a * u * u - b * v * v, pair[1] + da * u * u + db * v * v
                    found[i, j] = found[j, i] = mixed[0] / (2 * u * v), mixed[1] / (2 * u * v)
        return {key: (complex(x), float(error)) for key, (x, error) in found.items()}


def _derivatives(function, arrays, is_complex, backend):
    """By the mode and the arguments, pyad's derivative at every point."""
    n, count = len(arrays), len(arrays[0])
    # The points come twice for a complex function, once for each part of its value.
    x = np.tile(arrays, 1 + is_complex)
    is_real = np.arange(x.shape[1]) < count

    def f(x):
        y = function(*x)
        return np.where(is_real, y.real, y.imag) if is_complex else y

    def joined(y):
        if not is_complex:
            return y
        z = y[:count].astype(np.result_type(y, 1j))
        z.imag = y[count:]
        return z

    def slope(x, v):
        return pyad.pushforward(f, x, tangent=v, outputs="return")

    options = {"outputs": "return", "backend": backend}
    units = np.eye(n, dtype=x.dtype)[:, :, None] * np.ones_like(x)
    reverse = pyad.prepare_pullback_same_point(f, x, **options)
    found = {("value", ()): joined(reverse.value)}
    gradient = reverse.pullback(seed=np.ones_like(reverse.value))
    twice = pyad.prepare_pushforward(slope, x, units[0], wrt=0, **options)
    hvp = pyad.prepare_hvp(lambda x: f(x).sum(), x, backend=backend)
    for i in range(n):
        found["reverse", (i,)] = joined(gradient[i])
        for j, product in enumerate(hvp.hvp(x, tangent=units[i])):
            first, second = twice.value_and_pushforward(x, units[i], tangent=units[j])
            found["forward", (i,)] = joined(first)
            found["forward", (i, j)], found["reverse", (i, j)] = joined(second), joined(product)
    return found


def _scale(exact, key, point, is_complex):
    """What the error of a derivative is relative to."""
    scale = abs(exact[key][0])
    if is_complex or len(key) == 2:  # the other derivatives of its order
        scale += max(abs(x) for other, (x, _) in exact.items() if len(other) == len(key))
    if len(key) == 2:  # the slope, which it changes over a unit or over `x`
        scale += sum(abs(exact[i,][0]) / max(1, abs(point[j])) for i, j in (key, key[::-1]))
    return scale


def _is_near(a, b, rtol, atol):
    a, b = complex(a), complex(b)
    if cmath.isnan(b):
        return cmath.isnan(a)
    pairs = [(a.real, b.real), (a.imag, b.imag)] if cmath.isinf(b) else [(a, b)]
    return all(cmath.isclose(x, y, rel_tol=rtol, abs_tol=atol) for x, y in pairs)


def faults(row, dtype=np.float64, backend="interpreted"):
    """What is wrong with a row, as text, at those of its points that `dtype` holds."""
    value_rtol, rtol, smallest = TOLERANCES[dtype]
    floor = 8 * float(np.finfo(dtype).eps) * row.floor
    with np.errstate(all="ignore"):
        points = [p for p in row.points if all(float(dtype(x)) == x or x != x for x in p)]
        arrays = np.array(points, dtype).T
        library = row.function(*arrays.copy())
    is_complex = np.iscomplexobj(library)
    found = _derivatives(row.function, arrays, is_complex, backend)
    values = found.pop(("value", ()))
    assert values.dtype == library.dtype
    wrong, judged = [], 0
    for k, point in enumerate(points):
        exact = dict(_exact(row.exact, point, is_complex))
        ours, theirs, atol = values[k], library[k], smallest[0] + floor
        # Where the library has lost digits, or has overflowed on the way, pyad need not.
        allowed = [theirs, exact[()][0]] if exact else [theirs]
        is_limit = cmath.isnan(theirs) and any(map(math.isinf, point))
        if not is_limit and not any(_is_near(ours, x, value_rtol, atol) for x in allowed):
            wrong.append(f"value at {point}: {ours}, not {theirs}")
        if not (cmath.isfinite(ours) and _is_near(ours, allowed[-1], 1e-5, atol)):
            continue  # as on a branch cut, whose sides mpmath doesn't tell apart
        exact |= {(i,): (0, 0) for i, x in enumerate(point) if math.isinf(x) and not is_limit}
        largest = max((math.hypot(x.real, x.imag) for x, _ in exact.values()), default=0)
        for (mode, key), derivatives in found.items():
            if key in exact and largest * smallest[len(key) - 1] < 1:
                (want, margin), scale = exact[key], _scale(exact, key, point, is_complex)
                limit = rtol * scale + margin + floor + smallest[len(key) - 1]
                judged += 1
                if not _is_near(derivatives[k], want, 0, limit):
                    wrong.append(f"{mode} {key} at {point}: {derivatives[k]}, not {want}")
    assert judged or not row.has_slopes
    return wrong
