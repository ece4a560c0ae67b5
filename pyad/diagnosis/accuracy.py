"""The value and the derivative that pyad gives, against plain runs."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyad.diagnosis.differences import Finding, Verdict, compare
from pyad.diagnosis.plain_runs import PlainRuns, Steps

_MOST_GROUPS = 8


class Comparison(NamedTuple):
    """The derivative in one direction, which moves the `inputs`, and what differences say of it."""

    inputs: Sequence[int]
    direction: Steps
    slope: float
    size: float
    """That of a typical slope, in such a direction."""
    finding: Finding

    @property
    def relative_gap(self) -> float:
        return abs(self.slope - self.finding.estimate) / max(self.size, abs(self.finding.estimate))


class Accuracy:
    """The checks of one function. They leave out any output that it doesn't repeat.

    Attributes
    ----------
    weights
        A random seed, in which each output counts about equally.
    """

    def __init__(self, runs: PlainRuns) -> None:
        self._runs = runs
        pairs = zip(runs.expected, self._nearby({}), strict=True)
        self.is_repeatable = [
            bool(np.all(_distance(a, b) <= 100 * runs.epsilon * _largest(a))) for a, b in pairs
        ]
        self.weights = [
            np.where(np.isfinite(x) & counts, runs.random_like(x) / _typical(x), 0).astype(x.dtype)
            for x, counts in zip(runs.expected, self.is_repeatable, strict=True)
        ]

    def direction(self, inputs: Sequence[int]) -> dict[int, np.ndarray]:
        """A random one, in which each element moves in proportion to its size, if it has one."""
        found = {}
        for k in inputs:
            x = np.asarray(self._runs.inputs[k])
            sizes = np.where(abs(x) > self._runs.epsilon * _typical(x), abs(x), _typical(x))
            step = np.where(np.isfinite(x), sizes * self._runs.random_like(x), 0)
            found[k] = step.astype(x.dtype)
        return found

    def wrong_value(self, values: Sequence[np.ndarray]) -> str | None:
        """How an output differs from the plain run's, by more than rounding could make it."""
        runs, spreads = self._runs, None
        for k, (got, want) in enumerate(zip(values, runs.expected, strict=True)):
            name = runs.spec.parameters.spell(runs.outputs.leaves[k].path)
            excess = _distance(got, want) - runs.epsilon**0.5 * _largest(want)
            if self.is_repeatable[k] and np.any(excess > 0):
                spreads = spreads or self._sensitivities()
                if np.max(excess) > 10 * spreads[k]:
                    at = tuple(map(int, np.unravel_index(np.argmax(excess), want.shape)))
                    name += str(list(at)) if at else ""
                    return f"`{name}` is {got[at]:.9g}, but a plain run gives {want[at]:.9g}."
        return None

    def comparisons(
        self, cotangents: Sequence[np.ndarray], inputs: Sequence[int]
    ) -> Iterator[Comparison]:
        """One for each of the `inputs`, or for each group of them if they are many."""
        for start in range(min(len(inputs), _MOST_GROUPS)):
            group = inputs[start::_MOST_GROUPS]
            first = self._compare(cotangents, group)
            if first.finding.is_wrong:  # At many kinks, the two sides may agree by chance.
                others = (self._compare(cotangents, group) for _ in range(3))
                if not any(other.finding.is_wrong for other in others):
                    first = first._replace(finding=Finding(Verdict.UNSETTLED))
            yield first

    def _compare(self, cotangents: Sequence[np.ndarray], inputs: Sequence[int]) -> Comparison:
        runs, direction = self._runs, self.direction(inputs)
        terms = np.concatenate(
            [np.where(d == 0, 0, np.conj(d) * cotangents[k]).ravel() for k, d in direction.items()]
        ).real.astype(float)

        def along(t: float) -> float:
            moved = self._nearby({k: t * step for k, step in direction.items()})
            return sum(
                float(np.vdot(w[w != 0], (new - old)[w != 0]).real)
                for w, new, old in zip(self.weights, moved, runs.expected, strict=True)
            )

        count = sum(np.count_nonzero(weight) for weight in self.weights)
        slope, size = float(terms.sum()), float(np.linalg.norm(terms))
        noise = 8 * runs.epsilon * (count**0.5 + (size if np.isfinite(size) else 0))
        return Comparison(inputs, direction, slope, size, compare(along, slope, size, noise))

    def _sensitivities(self) -> list[float]:
        """How far each output moves when the inputs do by their rounding, as in chaos."""
        runs, everything = self._runs, range(len(self._runs.inputs))
        trials = [
            self._nearby(
                {k: ulps * runs.epsilon * d for k, d in self.direction(everything).items()}
            )
            for ulps in (2, 8, 32, 128)
        ]
        return [
            max(float(np.max(_distance(trial[k], want), initial=0)) for trial in trials)
            for k, want in enumerate(runs.expected)
        ]

    def _nearby(self, steps: Steps) -> list[np.ndarray]:
        """The outputs, or NaNs if `f` rejects the point or gives something else there."""
        expected = self._runs.expected
        with contextlib.suppress(Exception):
            found = self._runs.at(steps)
            if [x.shape for x in found] == [x.shape for x in expected]:
                return found
        return [np.full_like(x, np.nan) for x in expected]


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf))


def _largest(x: np.ndarray) -> float:
    return float(np.max(abs(x), initial=0, where=np.isfinite(x)))


def _typical(x: np.ndarray) -> float:
    """The root mean square, or 1 if that is too small to divide by."""
    if (largest := _largest(x)) < np.finfo(x.dtype).tiny ** 0.5:
        return 1.0
    return largest * float(np.sqrt(np.mean(abs(x[np.isfinite(x)] / largest) ** 2)))
