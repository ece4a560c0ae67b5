"""Stores to a labelled object: the library makes them to positions, and tracers follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyad.record.labelled.formats import Declined
from pyad.record.labelled.positions import Probe, key_of
from pyad.record.labelled.tables import Column, Table


def store(table: Table, change: Callable[[Any, Any], object], value: Any) -> None:
    """`change(object, value)`, which moves numbers from `value` into the object, or drops some."""
    format, probe = table.format, Probe(table.context, (table.stand_in(), value))
    coded, sample = probe.coded[0], probe.samples[0]
    own = {k: format.part(sample, k) for k in table.columns}
    before = {k: format.part(coded, k).copy() for k in table.columns}
    change(*probe.samples)
    try:
        change(*probe.coded)
    except (TypeError, ValueError, LookupError):
        raise Declined from None
    labels = format.all_but_numbers(sample)
    if format.all_but_numbers(coded) != labels:
        raise Declined
    kept: dict[int, int] = {}
    new: dict[int, Any] = {}
    writes = []
    for k, part in format.numeric_parts(sample).items():
        codes = format.part(coded, k)
        old = next((j for j, array in own.items() if _is_same_memory(array, part)), None)
        if old is None or old in kept.values():
            new[k] = probe.array(codes, part)
            continue
        kept[k] = old
        if (is_written := codes != before[old]).any():
            key = key_of(is_written)
            writes.append((old, key, probe.array(codes[key].copy(), part[key])))
    for old, key, numbers in writes:  # Each is a copy, so none sees the writes before it.
        table.writable(old)[key] = numbers
    has_same_parts = labels == format.all_but_numbers(table.like) and all(
        k == j for k, j in kept.items()
    )
    if has_same_parts and (format.copies_on_write or not new):
        for k, array in new.items():
            table.rebind(k, array)
    else:
        columns = {k: table.columns[old] for k, old in kept.items()}
        columns |= {k: table.context.undo_log.born(Column(array)) for k, array in new.items()}
        table.relabel(sample, dict(sorted(columns.items())))


def _is_same_memory(a: np.ndarray, b: np.ndarray) -> bool:
    return (a.ctypes.data, a.shape, a.dtype) == (b.ctypes.data, b.shape, b.dtype)
