"""Checks of pyad's results, and of your own rules, against plain NumPy and finite differences."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from pyad.call.arguments.selection import Default, Selector
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.call.plan.trees import Pytree
from pyad.diagnosis.plain_runs import PlainRuns
from pyad.diagnosis.snapshot import Snapshot
from pyad.operators.pullbacks import PullbackPrep, derive_pullback
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params

__all__ = ["check_pullback"]

_ELEMENTS_CHECKED_SINGLY = 24


@documents_options
def check_pullback(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> None:
    """Compare the value with plain NumPy's, and the pullback with finite differences.

    `f` runs many times, with `args` restored after each, and must repeat its results. Finite
    differences can't judge a kink or a jump, so choose a point where `f` is smooth. The keywords
    are those of `prepare_pullback`.

    Raises
    ------
    AssertionError
        Names the argument and the index at which they differ.

    Examples
    --------
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> pyad.testing.check_pullback(square, np.empty(3), np.array([1.0, 2.0, 3.0]))
    """
    __tracebackhide__ = True
    spec = PrepSpec.of(derive_pullback, f, args, outputs, wrt, options)
    spec, args = spec.explicit(args)
    prep = PullbackPrep._prepared(spec, args)
    oracle = _Oracle(prep._engine.spec, args)
    with oracle.undone():
        value, cotangent = prep.value_and_pullback(*args, seed=oracle.seed)
        oracle.check_value(value)
    for k, got in enumerate(oracle.wrt.leaves_of(cotangent, "cotangent")):
        oracle.check_cotangent(k, np.asarray(got))


class _Oracle(PlainRuns):
    """A finite-difference oracle: `f` on plain NumPy, weighted by a random seed."""

    def __init__(self, spec: PrepSpec, args: Sequence[Any]) -> None:
        params = tuple(spec.wrt) if isinstance(spec.wrt, Params) else ()
        super().__init__(spec, args, Snapshot((unwrapped(args), params)))
        self.weights = [
            np.where(np.isfinite(value), self.random_like(value), 0).astype(value.dtype)
            for value in self.expected
        ]
        self.seed = self.outputs.holding(self.weights)

    def check_value(self, value: Pytree) -> None:
        values = self.leaves_of_value(value)
        for leaf, got, want in zip(self.outputs.leaves, values, self.expected, strict=True):
            tolerance = self.epsilon**0.5
            scale = np.max(np.abs(want), initial=0, where=np.isfinite(want))
            wrong = ~np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
            for index in np.argwhere(wrong).tolist():
                raise AssertionError(
                    f"The value of {self.spec.parameters.spell(leaf.path)}{index or ''} is "
                    f"{got[*index]}, but plain NumPy gives {want[*index]}."
                )

    def check_cotangent(self, k: int, got: np.ndarray) -> None:
        """Check some elements singly, and all in a random direction that is bisected on failure."""
        name, direction = self.name_of_input(k), self.random_like(np.asarray(self.inputs[k]))

        def disagreement(start: int, stop: int) -> tuple[float, float] | None:
            part = np.zeros_like(direction)
            part.flat[start:stop] = direction.flat[start:stop]
            slope = float(np.vdot(part, np.where(part == 0, 0, got)).real)
            size = float(np.linalg.norm(part * np.where(part == 0, 0, got)))
            return self._compare(k, part, slope, size)

        def faults(start: int, stop: int) -> Iterator[str]:
            if (found := disagreement(start, stop)) is None:
                return
            if stop - start > 1:
                yield from faults(start, (start + stop) // 2)
                yield from faults((start + stop) // 2, stop)
            first, last = (
                [int(i) for i in np.unravel_index(n, got.shape)] for n in (start, stop - 1)
            )
            place = f"{first or ''}" if first == last else f"{first} to {last}"
            unit = (
                abs(direction.flat[start]) if direction.dtype.kind == "c" else direction.flat[start]
            )
            yield (
                f"The cotangent of {name}{place} is {found[0] / unit:.9g}, but finite differences "
                f"give {found[1] / unit:.9g}."
            )

        chosen = self.rng.permutation(got.size)[:_ELEMENTS_CHECKED_SINGLY]
        for start, stop in [*((n, n + 1) for n in sorted(chosen)), (0, got.size)]:
            for fault in faults(start, stop):
                raise AssertionError(fault)

    def _compare(
        self, position: int, direction: np.ndarray, slope: float, size: float
    ) -> tuple[float, float] | None:
        """`slope` and the steadiest estimate of it, unless some step size confirms it."""
        moved = np.abs(np.asarray(self.inputs[position]))[direction != 0]
        scale = float(np.max(moved, initial=0, where=np.isfinite(moved))) or 1.0
        tolerance, estimates = 10 * self.epsilon**0.45, []
        for factor in (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5):
            h = factor * scale * self.epsilon**0.2
            far, near, back, far_back = (
                self.at({position: t * h * direction}) for t in (2, 1, -1, -2)
            )
            estimate = noise = 0.0
            for k, weight in enumerate(self.weights):
                used = (weight != 0) & ((near[k] != back[k]) | (far[k] != far_back[k]))
                change = 8 * (near[k][used] - back[k][used]) - (far[k][used] - far_back[k][used])
                estimate += float(np.vdot(weight[used], change).real) / (12 * h)
                blurred = (
                    weight[used] * near[k][used] if used.any() else weight * np.nan_to_num(near[k])
                )
                noise += 4 * self.epsilon * float(np.linalg.norm(blurred)) / h
            # Rounding excuses a gap only at the longest step: at a short one it would excuse any.
            allowed = tolerance * max(size, abs(estimate)) + (noise if factor == 1.0 else 0.0)
            if abs(estimate - slope) <= allowed:
                return None
            estimates.append(estimate)
        gaps = np.nan_to_num(np.abs(np.diff(estimates)), nan=np.inf)
        return slope, estimates[int(np.argmin(gaps))]
