"""The normal distribution of `scipy.stats`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from pyad.library.base.elementwise import choose_where
from pyad.library.base.operands import as_array, unwrapped
from pyad.tracing.elements import FLOAT
from pyad.tracing.registry import implements

_LOG_ROOT_2_PI = 0.5 * math.log(2 * math.pi)


def _located(formula: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def method(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        x, loc, scale = (unwrapped(as_array(value, FLOAT)) for value in (x, loc, scale))
        return unwrapped(choose_where(scale > 0, formula(x, loc, scale), np.nan))

    return method


_FORMULAS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "pdf": lambda x, m, s: np.exp(-0.5 * ((x - m) / s) ** 2) / (math.sqrt(2 * math.pi) * s),
    "logpdf": lambda x, m, s: -0.5 * ((x - m) / s) ** 2 - _LOG_ROOT_2_PI - np.log(s),
    "cdf": lambda x, m, s: special.ndtr((x - m) / s),
    "logcdf": lambda x, m, s: special.log_ndtr((x - m) / s),
    "sf": lambda x, m, s: special.ndtr((m - x) / s),
    "logsf": lambda x, m, s: special.log_ndtr((m - x) / s),
    "ppf": lambda q, m, s: m + s * special.ndtri(q),
    "isf": lambda q, m, s: m - s * special.ndtri(q),
}
for _name, _formula in _FORMULAS.items():
    implements(getattr(stats.norm, _name))(_located(_formula))
