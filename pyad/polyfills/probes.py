"""Tangents that an integrator carries along, so that its error control covers the derivative.

The steps are chosen before any seed is known. So they are chosen to suit a few fixed directions,
which between them move all the differentiated data. A step that is stable and accurate for those
is so for any other, and for the adjoint, which is the same linear map transposed.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import pyad
from pyad.library.base.derivative_warnings import with_warning
from pyad.library.base.elementwise import with_derivative
from pyad.library.base.intrinsics import irregular, trace_once
from pyad.polyfills import Floats, Function

# Each level of the search for a jump keeps a quarter of the bracket.
_LEVELS = 19
_QUARTERS = np.linspace(0, 1, 5)
# Far enough to take a jump out of the last bracket, and near enough to change little else.
_SHIFT = 1e-6
_ROUNDING = 1e-12
_UNMISSABLE = 1e100  # beside even a derivative that has run away

UNROLLED = (
    "Python needs real values inside the function that is integrated, so pyad can't control the "
    "error of the derivative.",
    "Keep that function to array operations, loops and branches: `prep.explain()` names the cause.",
)


def warned(x: Floats, link: float, where: ArrayLike, warning: tuple[str, str]) -> Floats:
    """As `with_warning`, for a derivative that may lack a term altogether, and so be zero.

    The warning is put on a term in `Probes.link` that always cancels. `x` may have any length.
    """
    # The factor has derivatives of all orders, of sizes that no two perturbations can cancel.
    zero = (with_warning(link, np.any(where), *warning) - link) * np.exp(10 * link)
    weights = _UNMISSABLE * (irregular(np.shape(x)[-1:]) + pyad.stop_gradient(x))
    return with_derivative(x, x + np.where(where, weights * zero, 0))


class Probes:
    """A function `f(t, y)` of real vectors, and its derivatives along the directions.

    A *jet* is a matrix whose first row is `y`. The next `count` rows are its tangents. If second
    derivatives will be taken, one more is its second derivative along the sum of the directions.
    Any `spare` rows at the end are tangents in which the other data stays still.
    """

    def __init__(
        self, f: Function, t: float, y: Floats, *, moves_y: bool = False, spare: int = 0
    ) -> None:
        t, y = pyad.stop_gradient((np.float64(t), y))
        traced = trace_once(f, t, y)
        self.is_blind = traced is None
        """Whether `f` can only be unrolled, so that a jet is the value alone."""
        self.function: Any = traced or f
        self.order = 0 if self.is_blind else min(traced.order, 2)
        self.count = 0 if self.is_blind else max(traced.directions + moves_y, 1)
        self.checked = 1 + self.count + (self.order == 2)
        """The number of rows before the spare ones."""
        self.start = np.zeros((self.checked + (0 if self.is_blind else spare), len(y)))
        """The jet at `t`."""
        self.start[0] = y
        if not self.is_blind:
            if moves_y:
                self.start[self.count] = irregular(y.shape) * np.maximum(np.abs(y), 1)
            self._has_pushforward = traced.has_pushforward
            self._of_jet = trace_once(self._slopes, t, self.start)
            self._watched = trace_once(self._lower_orders, t, np.float64(0), np.stack([y, y]))

    def __call__(self, t: float, jet: Floats) -> Floats:
        """The jet of `f`, with no derivative. What `f` writes to `y` shows in `jet`."""
        if self.is_blind:
            return pyad.stop_gradient(self.function(t, jet[0]))[None]
        return self._of_jet(t, jet)

    def row(self, row: int, t: float, y: Floats, dy: Floats, own: Floats) -> Floats:
        """One row of the jet of `f`, from that row of the jet, its value and its summed tangent."""
        if row == 0:
            found = self.function(t, own)
        else:
            if self.order == 2 and row == self.checked - 1:
                both = self._curvature(t, y, dy, own)
            else:
                both = self._row_tangent(row, t, y, own)
            found = _finite(both[0])
        return pyad.stop_gradient(found)

    def has_moving_jump(
        self, times: tuple[float, float], jets: tuple[Floats, ...], tolerances: Floats
    ) -> Any:
        """Whether `f` jumps between two points, at a place that depends on differentiated data.

        The derivative of an integral then has a term that no sample of `f` shows. For second
        derivatives, the same goes for a jump in its tangent. A jump that is within `tolerances`, a
        jet of them, doesn't count.
        """
        if self.is_blind:
            return False
        first, last = self._summed(jets[0]), self._summed(jets[1])
        scale = self._summed(tolerances)[: self.order]

        def at(fraction: float, shift: float, stretch: float) -> Floats:
            t, point = (
                times[0] + fraction * (times[1] - times[0]),
                first + fraction * (last - first),
            )
            return self._watched(t, shift, point * (1 + stretch * irregular(point.shape))) / scale

        start, width = 0.0, 1.0
        size = least = np.float64(0)
        samples = np.zeros((len(_QUARTERS), *scale.shape))
        for level in range(_LEVELS):
            for k in range(len(samples)):
                samples[k] = at(start + width * _QUARTERS[k], 0.0, 0.0)
            changes = samples[1:] - samples[:-1]
            # The trend is taken out, but for a little that breaks a tie in favour of a change.
            outliers = np.abs(changes - 0.245 * changes.sum(0)).max(axis=(1, 2))
            width, size = width / 4, outliers.max()
            if not size > max(least, 1.0, 1e-5 * np.abs(samples).max()):
                return False
            # A level leaves a quarter of a kink and half of a square root's cusp, but all of a
            # jump, unless a sample falls right on it.
            least = 0.65 * least if level else 0.3 * size
            start += width * float(outliers.argmax())
        # Both ends of the bracket: as they are, with the data shifted, and with `y` rounded anew.
        trials = np.array([[0, 0], [_SHIFT, 0], [-_SHIFT, 0], [0, _ROUNDING], [0, -_ROUNDING]])
        ends = np.zeros((2, len(trials), *scale.shape))
        for k in range(2 * len(trials)):
            side, trial = k % 2, k // 2
            ends[side, trial] = at(start + width * side, trials[trial, 0], trials[trial, 1])
        jump = ends[1, 0] - ends[0, 0]
        noise = np.abs(ends[0, 3:] - ends[0, 0]).min(axis=0)
        left = np.fmin(np.abs(ends[1, 1] - ends[0, 1]), np.abs(ends[1, 2] - ends[0, 2]))
        return (np.abs(jump) > np.maximum(size / 2, 100 * left + noise)).any()

    def link(self, sources: float, result: float) -> float:
        """A zero that depends on the number `sources`, and on all data that `f` closes over."""
        return with_derivative(0.0, sources + (result if self.is_blind else self.function.total()))

    def _summed(self, jet: Floats) -> Floats:
        """The value, and the tangent along the sum of the directions."""
        return np.stack([jet[0], jet[1 : 1 + self.count].sum(0)])

    def _tangent(
        self, t: float, y: Floats, offsets: Floats, dy: Floats, doffsets: Floats
    ) -> Floats:
        """Two rows: the tangent of `f`, and that of what it leaves in `y`."""

        def both(y: Floats, offsets: Floats) -> Floats:
            return np.stack([self.function(t, y, offsets=offsets), y])

        options: dict[str, Any] = {"outputs": "return", "wrt": (0, 1)}
        if self._has_pushforward:
            return pyad.pushforward(both, y, offsets, tangent=(dy, doffsets), **options)
        matrix = pyad.jacobian(both, y, offsets, **options)
        return (matrix @ np.concatenate([dy, doffsets])).reshape(2, -1)

    def _row_tangent(self, row: int, t: float, y: Floats, dy: Floats) -> Floats:
        unit = 1.0 * (np.arange(self.count) == row - 1)
        return self._tangent(t, y, np.zeros(self.count), dy, unit)

    def _curvature(self, t: float, y: Floats, dy: Floats, ddy: Floats) -> Floats:
        """As `_tangent`, for the second derivative along the sum of the directions."""
        every = np.ones(self.count)
        return pyad.pushforward(
            lambda y, offsets, dy: self._tangent(t, y, offsets, dy, every),
            *(y, np.zeros(self.count), dy),
            tangent=(dy, every, ddy),
            outputs="return",
            wrt=(0, 1, 2),
        )

    def _slopes(self, t: float, jet: Floats) -> Floats:
        y, last = jet[0].copy(), self.checked - 1
        found = np.zeros((len(jet), 2, len(y)))
        for row in range(1, len(jet)):
            if self.order == 1 or row != last:
                found[row] = self._row_tangent(row, t, y, jet[row])
        if self.order == 2:
            found[last] = self._curvature(t, y, self._summed(jet)[1], jet[last])
        found[:] = _finite(found)
        found[0, 0] = self.function(t, y)
        found[0, 1] = y
        jet[:] = pyad.stop_gradient(found[:, 1])
        return pyad.stop_gradient(found[:, 0])

    def _lower_orders(self, t: float, shift: float, point: Floats) -> Floats:
        """What must not jump, at a distance `shift` along the sum of the directions."""
        y, every = point[0] + shift * point[1], np.ones(self.count)
        rows = [self.function(t, y.copy(), offsets=shift * every)]
        if self.order == 2:
            rows.append(self._tangent(t, y, shift * every, point[1], every)[0])
        return pyad.stop_gradient(np.stack(rows))


def _finite(tangents: Floats) -> Floats:
    """A direction may move what the caller's never does, such as a zero under a square root."""
    return np.where(np.isfinite(tangents), tangents, 0)
