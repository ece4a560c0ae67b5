"""The rows of `scipy.special`."""

from functools import partial

import mpmath as mp
import numpy as np
import scipy
from scipy import special

from special_points.of_numpy import UNARY
from special_points.rows import (
    COMPLEX,
    FAR,
    FEW,
    INF,
    LINE,
    NAN,
    NEAR,
    PLANE,
    POLES,
    SHORT,
    TAILS,
    UNIT,
    Row,
    grid,
    log_sum_exp,
    of_complex,
    of_mpc,
    signed,
    within,
)

ROWS = {}


def xlogy(x, y):
    return x * mp.log(y) if x or y > 0 else 0 if y == 0 else mp.nan


def rel_entr(x, y):
    return mp.nan if x < 0 or y < 0 else x * mp.log(x / y) if x else 0


def erfcx(z):
    return mp.exp(z * z) * mp.erfc(z)


def dawsn(z):
    return z * mp.hyp1f1(1, 1.5, -z * z)


def voigt(x, sigma, gamma):
    if sigma <= 0 or gamma < 0:
        return gamma / mp.pi / (x * x + gamma * gamma) if sigma == 0 and gamma >= 0 else mp.nan
    return mp.re(erfcx(mp.mpc(gamma, -x) / (sigma * mp.sqrt(2)))) / (sigma * mp.sqrt(2 * mp.pi))


def log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


def ndtri(p):
    return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def scaled_i(n, x):
    return mp.besseli(n, x) * mp.exp(-abs(x))


def scaled_k(n, x):
    return mp.besselk(n, x) * mp.exp(x)


SHAPES = [2**-10, 0.5, 1, 2, 3, 9.5, 10, 40, 2.0**20, 2.0**53, INF]
BETA = grid(SHAPES, SHAPES) + grid([-3, -2.5, -0.5, 0, NAN], [-0.5, 0.5, 1, 3, 5, 40])
OFF_ORIGIN = list(filter(any, grid(FEW, FEW)))
WIDE = grid(NEAR + FAR + [INF, -INF, NAN])
POSITIVE = grid([0, 2**-16, 1, 2.5, 12])
# Their slopes have zeros where terms cancel.
FLOORS = {"kl_div": 1, "pseudo_huber": 1, "voigt_profile": 1, "fresnel": 1000}
SPECIAL = {
    "erf": (mp.erf, TAILS),
    "erfc": (mp.erfc, TAILS),
    "erfcx": (erfcx, TAILS),
    "erfi": (mp.erfi, TAILS),
    "dawsn": (dawsn, TAILS),
    "erfinv": (mp.erfinv, UNIT),
    "erfcinv": (lambda p: mp.erfinv(1 - p), UNIT),
    "ndtr": (mp.ncdf, TAILS),
    "ndtri": (ndtri, UNIT),
    "log_ndtr": (log_ndtr, TAILS),
    "gamma": (mp.gamma, POLES),
    "gammaln": (lambda x: mp.re(mp.loggamma(x)), POLES),
    "loggamma": (mp.loggamma, POLES),
    "psi": (mp.digamma, POLES),
    "beta": (mp.beta, BETA),
    "betaln": (lambda a, b: mp.log(abs(mp.beta(a, b))), BETA),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), WIDE),
    "log_expit": (lambda x: -log_sum_exp(0, -x), WIDE),
    "softplus": (lambda x: log_sum_exp(0, x), WIDE),
    "logit": (lambda p: mp.log(p / (1 - p)), UNIT),
    "exprel": (lambda x: mp.expm1(x) / x if x else 1, WIDE + grid(signed(0.24, 0.26))),
    "exp10": (lambda x: 10**x, WIDE),
    "cosm1": (lambda x: mp.cos(x) - 1, WIDE),
    "xlogy": (xlogy, PLANE),
    "xlog1py": (lambda x, y: xlogy(x, 1 + y), PLANE),
    "entr": (lambda x: -xlogy(x, x), LINE),
    "rel_entr": (rel_entr, [*PLANE, (1e300, 1e-300), (1e-300, 1e300)]),
    "kl_div": (lambda x, y: rel_entr(x, y) - x + y, PLANE),
    "huber": (
        lambda d, r: mp.nan if d < 0 else r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2),
        OFF_ORIGIN,
    ),
    "pseudo_huber": (lambda d, r: mp.nan if d < 0 else d * (mp.hypot(d, r) - d), OFF_ORIGIN),
    "ellipk": (mp.ellipk, UNIT + grid([-1e-9, -0.4, -30, -1e8, -1e16, -INF])),
    "ellipe": (mp.ellipe, UNIT + grid([-1e-9, -0.4, -30, -1e8, -1e16, -INF])),
    "exp1": (mp.e1, TAILS),
    "expi": (mp.ei, TAILS),
    "voigt_profile": (voigt, grid([0, 1, -12, 1e6], [0, 2**-14, 1], [0, 0.5])),
    **{name: (UNARY[name], LINE) for name in ("cbrt", "exp2", "expm1", "log1p")},
}
for n in (0, 1):
    SPECIAL |= {
        f"j{n}": (partial(mp.besselj, n), SHORT),
        f"y{n}": (partial(mp.bessely, n), POSITIVE),
        f"i{n}": (partial(mp.besseli, n), SHORT),
        f"k{n}": (partial(mp.besselk, n), POSITIVE),
        f"i{n}e": (partial(scaled_i, n), TAILS),
        f"k{n}e": (partial(scaled_k, n), POSITIVE + grid([1e4, 1e8, 1e16, INF])),
    }
for name, (exact, points) in SPECIAL.items():
    if hasattr(special, name):
        ROWS[f"special.{name}"] = Row(getattr(special, name), exact, points, FLOORS.get(name, 0))

SCALED = POSITIVE + grid([-2.5, -100, 60, 1e4, 1e8])
WITH_PARAMETERS = {
    "jv": (mp.besselj, [0, 1, 2, -3, 2.5], SHORT),
    "iv": (mp.besseli, [0, 1, 2, 2.5], SHORT),
    "yv": (mp.bessely, [0.5, -1.25], POSITIVE),
    "kv": (mp.besselk, [0.5, 2.25], POSITIVE),
    "yn": (lambda n, x: mp.bessely(int(n), x), [2], POSITIVE),
    "kn": (lambda n, x: mp.besselk(int(n), x), [2], POSITIVE),
    "hankel1": (mp.hankel1, [0.25], POSITIVE),
    "hankel2": (mp.hankel2, [0.25], POSITIVE),
    "ive": (scaled_i, [2, 3, 0.25, 20], SCALED),
    "kve": (scaled_k, [0.5, 2.25], SCALED),
    "expn": (within(0, INF, mp.expint), [0, 1, 3], POSITIVE),
    "polygamma": (mp.polygamma, [1, 2], SHORT + grid([-30.5, 1e16, INF])),
    "gammainc": (
        within(0, INF, lambda a, x: mp.gammainc(a, 0, x, True)),
        [0.5, 1, 2, 3, 200],
        [*POSITIVE, (210,), (INF,)],
    ),
    "gammaincc": (within(0, INF, lambda a, x: mp.gammainc(a, x, INF, True)), [0.5, 2], POSITIVE),
    "betainc": (
        within(0, 1, lambda a, b, x: mp.betainc(a, b, 0, x, True)),
        [(1, 1), (2, 2), (0.5, 3), (150, 150)],
        UNIT,
    ),
    "betaincc": (within(0, 1, lambda a, b, x: mp.betainc(a, b, x, 1, True)), [(2, 3)], UNIT),
    "hyp1f1": (mp.hyp1f1, [(0.5, 1.5), (0, 2), (-1, 2), (-2, 3)], SHORT + grid([-800, 800])),
    "hyp2f1": (mp.hyp2f1, [(0.5, 1.25, 4.5), (0, 1, 2), (-1, 2, 3), (-2, 0.5, 1)], SHORT),
    "eval_chebyt": (mp.chebyt, [0, 3], SHORT),
    "eval_legendre": (mp.legendre, [1, 4], SHORT),
    "eval_hermite": (mp.hermite, [3], SHORT),
    "eval_hermitenorm": (lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n, [3], SHORT),
    "eval_laguerre": (lambda n, x: mp.laguerre(n, 0, x, zeroprec=2000), [3], SHORT),
}
for name, (exact, choices, points) in WITH_PARAMETERS.items():
    for given in (np.atleast_1d(choice).tolist() for choice in choices):
        function = partial(getattr(special, name), *given)
        ROWS[f"special.{name} {given}"] = Row(function, partial(exact, *given), points)

for name, parts in {
    "airy": [
        mp.airyai,
        partial(mp.airyai, derivative=1),
        mp.airybi,
        partial(mp.airybi, derivative=1),
    ],
    "fresnel": [mp.fresnels, mp.fresnelc],
    "sici": [mp.si, lambda x: mp.ci(abs(x))],
}.items():
    for k, exact in enumerate(parts):
        points = SHORT + grid([INF] * (name == "sici"))
        ROWS[f"special.{name} {k}"] = Row(
            lambda x, name=name, k=k: getattr(special, name)(x)[k],
            exact,
            points,
            FLOORS.get(name, 0),
        )

AXES = [(0, 0), (1e-9, 0), (1, 0), (0, 1), (-2, 0.5), (0.5, -2)]
WINGS = AXES + [(9, 0), (-9, 1), (0, 9), (0, -9), (7, -7), (9, -1), (2.0**20, 1), (3, 2.0**20)]
for name, (exact, given, points) in {
    "wofz": (lambda z: erfcx(-1j * z), [], WINGS),
    "erfcx": (erfcx, [], WINGS),
    "dawsn": (dawsn, [], WINGS),
    "erfi": (mp.erfi, [], AXES),
    "exp1": (mp.e1, [], AXES),
    "expi": (mp.ei, [], AXES),
    "log1p": (mp.log1p, [], COMPLEX),
    "expm1": (mp.expm1, [], AXES),
    "jv": (mp.besselj, [1], AXES),
    "kv": (mp.besselk, [0.25], AXES),
    "hyp1f1": (mp.hyp1f1, [0.5, 1.5], AXES),
}.items():
    function = of_complex(partial(getattr(special, name), *given))
    ROWS[f"special.{name} complex"] = Row(function, of_mpc(partial(exact, *given)), points)

# Older releases have other conventions at the poles of one, and on the branch cut of the other.
if np.lib.NumpyVersion(scipy.__version__) < "1.17.0":
    ROWS["special.gamma"].points = [(x,) for (x,) in POLES if x > 0]
    ROWS["special.log1p complex"].points = AXES

SCORES = grid([0, 800, -INF], [0, 1, -40, -INF], [0, -40, -INF]) + [(INF, 0, 0), (NAN, 0, 0)]
ROWS |= {
    "special.logsumexp": Row(lambda *x: special.logsumexp(np.array(x), 0), log_sum_exp, SCORES),
    "numpy.logaddexp reduced": Row(
        lambda *x: np.logaddexp.reduce(np.array(x)), log_sum_exp, SCORES
    ),
    "special.logsumexp weighted": Row(
        lambda x, w: special.logsumexp(
            np.array([x, np.zeros_like(x)]), 0, np.array([w, np.ones_like(w)])
        ),
        lambda x, w: mp.log1p(w * mp.exp(x)),
        grid([0, -40, 1, 100, INF, -INF, NAN], [0, 1, -0.25, -1, 1e-20]),
    ),
    "special.softmax": Row(
        lambda *x: special.softmax(np.array(x), 0)[0],
        lambda *x: mp.exp(x[0] - log_sum_exp(*x)),
        SCORES,
        1,
    ),
    "special.log_softmax": Row(
        lambda *x: special.log_softmax(np.array(x), 0)[0],
        lambda *x: x[0] - log_sum_exp(*x),
        SCORES,
        1,
    ),
}
