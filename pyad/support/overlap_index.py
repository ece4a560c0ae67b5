"""An index of arrays by address, to find those that overlap another without a test of each."""

from bisect import bisect_left, insort
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

_T = TypeVar("_T")


class _Footprint(NamedTuple):
    """Where an array lies: its span, and the axes that have neighbours, as (bytes, elements)."""

    low: int
    high: int
    axes: list[tuple[int, int]]

    @classmethod
    def of(cls, array: np.ndarray) -> "_Footprint":
        axes = zip(array.strides, array.shape, strict=True)
        return cls(*byte_bounds(array), [(abs(step), n) for step, n in axes if step and n > 1])

    def width(self, period: int) -> int:
        """The length of an interval from `low` that holds all its addresses, modulo `period`."""
        folded = sum(step * (n - 1) for step, n in self.axes if step % period == 0)
        return self.high - self.low - folded

    def period(self) -> int:
        """The step that leaves most room for other arrays between its elements, or 1."""
        steps = [step for step, _ in self.axes if self.width(step) < step]
        return min(steps, key=lambda step: self.width(step) / step, default=1)


class _Family:
    """Arrays of one period, of about one span and width, in order of address and of its residue.

    The first order parts separate arrays, and the second the columns of one matrix.
    """

    def __init__(self, period: int, most_span: int, most_width: int) -> None:
        self._period, self._most_span, self._most_width = period, most_span, most_width
        self._by_address: list[tuple[int, int]] = []
        self._by_residue: list[tuple[int, int]] = []

    def add(self, low: int, number: int) -> None:
        insort(self._by_address, (low, number))
        insort(self._by_residue, (low % self._period, number))

    def near(self, other: _Footprint) -> list[int]:
        """The numbers of all members that share memory with `other`, and maybe of some more."""
        order, period = self._by_address, self._period
        parts = [_between(order, other.low - self._most_span + 1, other.high)]
        if parts[0] and (length := other.width(period) + self._most_width - 1) < period:
            start = (other.low - self._most_width + 1) % period
            around = [_between(self._by_residue, at, at + length) for at in (start, start - period)]
            if sum(map(len, around)) < len(parts[0]):
                order, parts = self._by_residue, around
        return [order[k][1] for part in parts for k in part]


def _between(order: list[tuple[int, int]], start: int, stop: int) -> range:
    return range(bisect_left(order, (start,)), bisect_left(order, (stop,)))


class OverlapIndex(Generic[_T]):
    """A growing collection of items, each with an array. Adding is free until the next look-up."""

    def __init__(self) -> None:
        self._entries: list[tuple[np.ndarray, _T]] = []
        self._filed = 0
        self._families: dict[tuple[int, int, int], _Family] = {}

    def add(self, array: np.ndarray, item: _T) -> None:
        if array.size:
            self._entries.append((array, item))

    def near(self, array: np.ndarray) -> list[_T]:
        """In the order of their adding, all items that may share memory with `array`.

        It includes each one that does. `np.shares_memory` tells those from the few others.
        """
        if not (self._entries and array.size):
            return []
        while self._filed < len(self._entries):
            self._file(self._filed)
            self._filed += 1
        footprint = _Footprint.of(array)
        numbers = [
            number for family in self._families.values() for number in family.near(footprint)
        ]
        return [self._entries[number][1] for number in sorted(numbers)]

    def _file(self, number: int) -> None:
        footprint = _Footprint.of(self._entries[number][0])
        period, span = footprint.period(), footprint.high - footprint.low
        key = period, _power_of_two_from(span), _power_of_two_from(footprint.width(period))
        if key not in self._families:
            self._families[key] = _Family(*key)
        self._families[key].add(footprint.low, number)


def _power_of_two_from(n: int) -> int:
    return 1 << (n - 1).bit_length()
