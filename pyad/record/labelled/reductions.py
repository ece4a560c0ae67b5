"""Sums, means and their like, with the libraries' treatment of NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.record.labelled.formats import Declined

_SKIPPING: dict[str, Callable[..., Any]] = {
    "sum": np.nansum, "prod": np.nanprod, "mean": np.nanmean, "std": np.nanstd, "var": np.nanvar,
    "min": np.nanmin, "max": np.nanmax, "median": np.nanmedian, "cumsum": np.nancumsum,
    "cumprod": np.nancumprod, "any": np.any, "all": np.all,
}  # fmt: skip
NAMES = (*_SKIPPING, "count")
CUMULATIVE = ("cumsum", "cumprod")


def reduced(
    name: str, x: Any, axis: Any, *, skipna: bool, ddof: int = 0, min_count: int | None = None
) -> Any:
    """The reduction `name` of an array. It is NaN where fewer than `min_count` numbers are not."""
    if 0 in x.shape:
        raise Declined
    is_float = x.dtype.kind in "fc"
    if name == "count":
        return np.sum(~np.isnan(x), axis=axis)
    options = {"ddof": ddof} if name in ("std", "var") else {}
    function = _SKIPPING[name] if skipna and is_float else getattr(np, name)
    if name in ("any", "all") and skipna and is_float:
        x = np.where(np.isnan(x), float(name == "all"), x)
    result = function(x, axis=axis, **options)
    if min_count:
        result = np.where(reduced("count", x, axis, skipna=True) >= min_count, result, np.nan)[()]
    return result
