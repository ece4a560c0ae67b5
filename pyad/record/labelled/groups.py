"""Reductions over the groups, periods and windows of pandas, which itself finds their members."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.record.labelled import reductions
from pyad.record.labelled.arithmetic import as_part, on_samples
from pyad.record.labelled.formats import Declined, Labels
from pyad.record.labelled.real_values import View, format_of, opened, real, refusal
from pyad.record.labelled.tables import Table

_NAMES = ("sum", "mean", "min", "max", "std", "var")
_MOST_MEMBERS = 10_000_000


class Groups(View):
    """The stand-in of `series.rolling(3)`, `frame.resample("D")` and so on. `make` gives that."""

    __slots__ = ("_make", "_table", "pytype")

    def __init__(self, table: Table, make: Callable[[Any], Any]) -> None:
        self._table, self._make = table, make
        table.guarded()
        self.pytype = type(on_samples(make, table.stand_in()))

    def real(self) -> Any:
        raise refusal(self._table.context, self.pytype.__name__)

    def __getitem__(self, key: object) -> Groups:
        key, make = real(opened(self._table.context, key)), self._make
        return Groups(self._table, lambda value: make(value)[key])

    def __iter__(self) -> Any:
        return self.real()

    def _aggregate(self, name: object) -> Any:
        if type(name) is not str or name not in _NAMES:
            raise refusal(self._table.context, f"{self.pytype.__name__}.agg")
        return self._reduce(name, (), {})

    def __getattr__(self, name: str) -> Any:
        if name in ("agg", "aggregate"):
            return self._table.context.hooks.defining(None)(lambda func: self._aggregate(func))
        if name in _NAMES:
            return self._table.context.hooks.defining(None)(
                lambda *a, **k: self._reduce(name, a, k)
            )
        if hasattr(self.pytype, name):
            raise refusal(self._table.context, f"{self.pytype.__name__}.{name}")
        getattr(on_samples(self._make, self._table.stand_in()), name)  # so that it raises
        return self[name]

    def _reduce(self, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        table, options = self._table, real(options)
        try:
            if args or options.keys() - {"ddof", "min_count", "numeric_only"}:
                raise Declined
            like = on_samples(lambda x: getattr(self._make(x), name)(**options), table.stand_in())
            format = format_of(like)
            parts = format.numeric_parts(like)
            if len(parts) != format.count(like):
                raise Declined
            members, least = self._members(like)
            labels = [like.name] if like.ndim == 1 else like.columns
            arrays = {}
            for k, part in parts.items():
                x = self._column(labels[k])
                padded = np.where(members >= 0, x[np.maximum(members, 0)], np.nan)
                numbers = reductions.reduced(
                    name, padded, 1, skipna=True, ddof=options.get("ddof", 1),
                    min_count=max(least, options.get("min_count", 0)),
                )  # fmt: skip
                arrays[k] = as_part(table.context, numbers, part)
        except Declined:
            raise refusal(table.context, f"{self.pytype.__name__}.{name}") from None
        return Table.of(table.context, format, like, arrays).stand_in()

    def _column(self, label: object) -> Any:
        table = self._table
        k = 0 if table.like.ndim == 1 else table.like.columns.get_loc(label)
        if type(k) is not int or k not in table.columns:
            raise Declined
        return table.array(k)

    def _members(self, like: Any) -> tuple[np.ndarray, int]:
        """The rows in each group, padded with -1, and how many numbers a group needs."""
        table, groups = self._table, [np.zeros(0)]
        rows = np.arange(len(table.like), dtype=float)
        grouped = self._make(
            table.format.with_parts(table.like, dict.fromkeys(table.columns, rows))
        )

        def number(group: Any) -> float:
            groups.append(np.array(group))
            return float(len(groups) - 1)

        least = 0
        if hasattr(grouped, "min_periods"):
            found = grouped.apply(number, raw=True)
            least = grouped.min_periods
            if least is None:
                least = int(grouped.window) if isinstance(grouped.window, int | np.integer) else 1
        else:
            found = grouped.agg(number)
        found = found[like.columns[0]] if like.ndim == 2 else found
        if found.ndim > 1 or Labels(found.index) != Labels(like.index):
            raise Declined
        chosen = [groups[k] for k in np.nan_to_num(found.to_numpy()).astype(int)]
        width = max(map(len, chosen), default=0)
        if len(chosen) * width > _MOST_MEMBERS:
            raise Declined
        members = np.full((len(chosen), max(width, 1)), -1)
        for row, group in zip(members, chosen, strict=True):
            row[: len(group)] = group
        return members, least
