"""`quad`: QUADPACK's bisection for the value, which then goes on until the probes are accurate."""

from collections.abc import Sequence

import numpy as np

import pyad
from pyad.library.base.elementwise import with_derivative
from pyad.library.base.intrinsics import irregular, trace_once
from pyad.polyfills import EPSILON, CannotPolyfill, Floats, Function, Truth
from pyad.polyfills.edges import Edge
from pyad.polyfills.kronrod import RULES, TERMS, estimates, extrapolation
from pyad.polyfills.probes import UNROLLED, Probes, warned
from pyad.polyfills.root_derivatives import with_arguments
from pyad.tracing.concretisation import is_ever_active

__all__ = ["quad"]

# Only the ends are extrapolated, and the derivative may need more intervals than the value.
_ROOM = 10
# The share of an interval, at each end, that lies outside its nodes, and a little more.
_UNSAMPLED = 0.005
# Nearer than this to the end of a piece, a formula that is 0/0 there may be all rounding error.
_NEAREST = 1e-5
# After how many halvings an end may be extrapolated, and is taken to be truly singular.
_LEAST_DEPTH, _SINGULAR_DEPTH = 4, 16

_JUMP = (
    "The integrand jumps at a place that moves with differentiated data, or between limits that "
    "do, and the derivative lacks the term for that.",
    "Pass that place in `points`, or split the integral there.",
)
_DIVERGES = (
    "The integral of the derivative does not converge.",
    "Pass any singular places in `points`, or raise `limit`. The derivative may be infinite.",
)
_MISSED = (
    "`quad` misses part of this integral, which the derivative includes.",
    "Pass the places of narrow peaks in `points`, or split the integral there.",
)


def quad(
    func: Function,
    a: float,
    b: float,
    args: object = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Sequence[float] | None = None,
) -> tuple[float, float]:
    epsabs, epsrel = pyad.stop_gradient((epsabs, epsrel))
    pieces = _Pieces(with_arguments(func, args), np.float64(a), np.float64(b), points, epsabs)
    probes = Probes(pieces.integrand, 0.5, np.zeros(1))
    partition = _Partition(pieces, probes, _ROOM * limit, epsabs, epsrel)
    value, error, has_value = np.float64(0), np.float64(0), False
    while True:
        excess = partition.excess()
        if not has_value and excess[0] <= 1 and not (points is None and partition.is_unresolved()):
            value, error, has_value = partition.total(), excess[0] * partition.tolerances[0], True
        if (has_value and excess.max() <= 1) or not partition.bisect(for_probes=has_value):
            break
    if not has_value:
        raise CannotPolyfill("an integral that does not converge")
    exact = partition.integral()
    found, link = np.reshape(with_derivative(value, exact), 1), probes.link(0.0, exact)
    is_missed = abs(value - exact) > 100 * partition.tolerances[0] + 1e-3 * abs(exact)
    found = warned(found, link, partition.has_moving_jump() | pieces.loses_a_jump.any(), _JUMP)
    found = warned(found, pieces.stuck_limits(), pieces.is_stuck.any(), _JUMP)
    found = warned(found, link, not excess.max() <= 30, _DIVERGES)
    found = warned(found, link, is_missed, _MISSED)
    if probes.is_blind:
        found = warned(found, link, np.True_, UNROLLED)
    return float(found[0]), float(error)


class _Pieces:
    """The range, cut at `points`. Each piece is mapped to [0, 1], so nodes move with its ends."""

    def __init__(
        self, f: Function, a: float, b: float, points: Sequence[float] | None, tolerance: float
    ) -> None:
        def in_arrays(x: float, _: Floats) -> Floats:
            return np.reshape(float(f(float(x))), 1)

        traced = trace_once(in_arrays, np.float64(0), np.zeros(1))
        self.f, self.a, self.b = traced or in_arrays, a, b
        self.is_infinite = not (np.isfinite(a) and np.isfinite(b))
        self.most, self.count = 1 if points is None else 1 + len(points), 1
        self.cuts, self.is_tied = np.zeros(self.most), np.zeros(self.most, bool)
        self.moves = np.zeros(self.most + 1, bool)
        """For each edge of a piece, the limits included, whether it has a derivative."""
        if points is not None:
            self._cut(points)
        self.moves[0], self.moves[self.count] = is_ever_active(a), is_ever_active(b)
        self.held_cuts = pyad.stop_gradient(self.cuts)
        self.is_stuck = np.zeros(self.most + 1, bool)
        """For each limit, whether it has a derivative and a jump there stays behind."""
        self.loses_a_jump = np.zeros(self.most + 1, bool)
        """For each edge, whether a jump there moves with the integrand's data, and it does not."""
        if traced is not None:
            self._look_at_edges(tolerance)

    def _cut(self, points: Sequence[float]) -> None:
        if self.is_infinite:
            raise ValueError("Infinity inputs cannot be used with break points.")
        values = np.array(points, float)
        is_listed = isinstance(points, list | tuple)
        moves = np.zeros(len(values), bool) | np.array(
            list(map(is_ever_active, points)) if is_listed else is_ever_active(values), bool
        )
        sign, last, count = np.sign(self.b - self.a), self.a, 1
        for k in np.argsort(sign * values):
            if sign * last < sign * values[k] < sign * self.b:
                self.cuts[count - 1], self.moves[count], last = values[k], moves[k], values[k]
                count += 1
            elif count > 1 and values[k] == last:
                self.is_tied[count - 2] = True
        self.count = count

    def _look_at_edges(self, tolerance: float) -> None:
        """A break point keeps its derivative only if what it marks does not stay behind."""
        places = np.concatenate([[self.a], self.cuts])
        places[self.count] = self.b
        places = pyad.stop_gradient(places)
        for k in range(self.count + 1):
            is_limit, x = k == 0 or k == self.count, places[k]
            before, after = abs(x - places[max(k - 1, 0)]), abs(x - places[min(k + 1, self.count)])
            width = min(max(before, after) if is_limit else min(before, after), 1e100)
            if np.isfinite(x) and (is_limit or self.moves[k]):
                edge = Edge(self.f, x, width if width > 0 else np.float64(1), tolerance, is_limit)
                if is_limit:
                    self.is_stuck[k] = edge.is_jump & edge.stays & self.moves[k]
                    self.loses_a_jump[k] = edge.is_jump & edge.leaves & ~self.moves[k]
                else:
                    self.moves[k] = ~edge.stays
                    self.loses_a_jump[k] = edge.stays & edge.leaves

    def stuck_limits(self) -> float:
        """A zero that depends on the limits that `is_stuck` marks."""
        marks = np.array([self.is_stuck[0], self.is_stuck[self.count]])
        return with_derivative(
            0.0, np.where(marks, np.array([self.a, self.b]), 0) @ irregular((2,))
        )

    def _place(self, edge: int) -> float:
        return self.cuts[edge - 1] if self.moves[edge] else self.held_cuts[edge - 1]

    def integrand(self, u: float, piece: Floats) -> Floats:
        """`piece` holds its number, since probes are for functions of a time and a vector."""
        a, b, k = self.a, self.b, int(piece[0] + 0.5)
        start = a if k == 0 else self._place(k)
        end = b if k == self.count - 1 else self._place(k + 1)
        total = np.float64(0)
        for side in range(1 if np.isfinite(a) or np.isfinite(b) else 2):
            if not self.is_infinite:
                x, slope = start + (end - start) * u, end - start
            else:
                bound = a if np.isfinite(a) else b if np.isfinite(b) else np.float64(0)
                outwards = np.sign(a if np.isfinite(b) else b) * (1 - 2 * side)
                x, slope = bound + outwards * (1 - u) / u, (int(a < b) - int(b < a)) / u**2
            total = total + slope * self.f(np.float64(x), np.zeros(1))[0]
        return np.reshape(total, 1)


class _Partition:
    """Intervals of the pieces, with a column of estimates for the integral and for each probe."""

    def __init__(
        self, pieces: _Pieces, probes: Probes, room: int, epsabs: float, epsrel: float
    ) -> None:
        self.pieces, self.probes, self.epsabs, self.epsrel = pieces, probes, epsabs, epsrel
        self.rule, self.nodes = RULES[int(pieces.is_infinite)], 15 if pieces.is_infinite else 21
        room, columns = room + pieces.most, len(probes.start)
        self.owners, self.starts, self.widths = np.zeros(room, int), np.zeros(room), np.ones(room)
        self.parts, self.errors, self.magnitudes, self.deviations = np.zeros((4, room, columns))
        self.tolerances = np.ones(columns)
        # For each end of each piece: its halvings, what the last ones changed, and what is to come.
        self.depths = np.zeros((pieces.most, 2), int)
        self.changes = np.zeros((pieces.most, 2, 2 * TERMS, columns))
        self.weights = np.zeros((pieces.most, 2, TERMS))
        self.forecasts, self.revisions = np.zeros((2, pieces.most, 2, columns))
        self.count = pieces.count
        for k in range(pieces.count):
            self.owners[k] = k
            self._estimate(k)

    def _totals(self) -> Floats:
        rest = self.weights[..., None] * self.changes[:, :, :TERMS]
        return self.parts[: self.count].sum(0) + rest.sum((0, 1, 2))

    def total(self) -> np.float64:
        return self._totals()[0]

    def excess(self) -> Floats:
        """The errors in tolerances, which it brings up to date."""
        totals, sizes = np.abs(self._totals()), self.magnitudes[: self.count].sum(0)
        # `epsabs` says little of a small derivative, which must still be more than rounding error.
        floors = np.maximum(self.epsabs * np.minimum(sizes, 1.0), 1e-3 * self.epsrel * sizes)
        floors = np.maximum(floors, 200 * EPSILON * (sizes + sizes[0]))
        floors[0] = self.epsabs
        self.tolerances[:] = np.maximum(np.maximum(floors, self.epsrel * totals), 1e-300)
        return self.errors[: self.count].sum(0) / self.tolerances

    def is_unresolved(self) -> bool:
        """QUADPACK distrusts a first rule whose error is as large as the integrand's variation."""
        return self.count == 1 and self.errors[0, 0] == self.deviations[0, 0] != 0

    def bisect(self, *, for_probes: bool) -> bool:
        """Halve the worst interval, if there is room and the halves would be distinct."""
        is_counted = for_probes | (np.arange(len(self.tolerances)) == 0)
        excess = np.where(is_counted, self.errors[: self.count] / self.tolerances, 0)
        worst, newest = int(excess.max(axis=1).argmax()), self.count
        start, width, before = self.starts[worst], self.widths[worst] / 2, self.parts[worst].copy()
        if newest == len(self.starts) or width < max(1e3 * EPSILON * start, 1e-100):
            return False
        self.count += 1
        self.owners[newest], self.starts[newest] = self.owners[worst], start + width
        self.widths[worst] = self.widths[newest] = width
        for half in range(2):
            self._estimate(newest if half else worst)
        if (start == 0) != (start + 2 * width == 1):
            change = self.parts[worst] + self.parts[newest] - before
            self._extrapolate(worst if start == 0 else newest, int(start != 0), change)
        return True

    def _estimate(self, k: int) -> None:
        samples, width = np.zeros((self.rule.shape[1], len(self.tolerances))), self.widths[k]
        for node in range(self.nodes):
            u = self.starts[k] + width * self.rule[0, node]
            samples[node] = self.probes(u, self._jet(self.owners[k]))[:, 0]
        mean, error, magnitude, deviation = estimates(self.rule, samples)
        self.parts[k], self.errors[k] = width * mean, width * error
        self.magnitudes[k], self.deviations[k] = width * magnitude, width * deviation

    def _jet(self, piece: int) -> Floats:
        jet = self.probes.start.copy()
        jet[0] = piece
        return jet

    def _extrapolate(self, k: int, side: int, change: Floats) -> None:
        """Forecast what halving the end interval `k` for ever would add, if that is more exact."""
        end = self.owners[k], side
        changes, self.weights[end] = self.changes[end], 0
        changes[1:], changes[0] = changes[:-1].copy(), change
        self.depths[end] += 1
        shrinks = np.abs(changes[0]) < 0.99 * np.abs(changes[1])
        if self.depths[end] >= _SINGULAR_DEPTH and self.pieces.moves[end[0] + side]:
            # The derivative is finite only if the singularity moves with this end. A probe that
            # moves one of the two alone diverges, and says nothing.
            self.errors[k, 1:] = np.where(shrinks, self.errors[k], 0)[1:]
        if shrinks.any():
            weights = extrapolation(shrinks * changes / self.tolerances, self.depths[end])
            forecast = weights @ changes[:TERMS]
            revision = np.abs(self.forecasts[end] - change - forecast)
            errors = revision + self.revisions[end]
            self.forecasts[end], self.revisions[end] = forecast, revision
            errors = np.where(
                shrinks, errors, self.errors[k] + (self.errors[k] > 0) * np.abs(forecast)
            )
            gains = (shrinks * (self.errors[k] - errors) / self.tolerances).sum()
            if self.depths[end] >= _LEAST_DEPTH and gains > 0:
                self.errors[k], self.weights[end] = errors, weights

    def integral(self) -> float:
        """The sum over the intervals and the forecasts, which alone has a derivative."""
        total, forecast_terms = np.float64(0), 6 * TERMS * self.pieces.count * self.weights.any()
        for k in range(self.count + forecast_terms):
            if k < self.count:
                piece, start, width, weight = self.owners[k], self.starts[k], self.widths[k], 1.0
            else:
                piece, start, width, weight = self._forecast_term(k - self.count)
            for node in range(self.nodes if weight != 0 else 0):
                sample = self.probes.function(
                    start + width * self.rule[0, node], self._jet(piece)[0]
                )
                total = total + weight * width * self.rule[1, node] * sample[0]
        return total

    def _forecast_term(self, number: int) -> tuple[int, float, float, float]:
        """A change is two halves less their whole: one of those three intervals, and its weight."""
        part, age = number % 3, number // 3 % TERMS
        piece, side = number // (6 * TERMS), number // (3 * TERMS) % 2
        width = 0.5 ** (self.depths[piece, side] + 1 - age - part // 2)
        offset, weight = width * (part % 2), self.weights[piece, side, age]
        return (
            piece,
            1 - offset - width if side else offset,
            width,
            -weight if part == 2 else weight,
        )

    def has_moving_jump(self) -> Truth:
        """Looks among the nodes of each interval, and from them to just past each end.

        It stops short of the limits and of the points that move, which `Edge` has looked at, and
        leaves out the ends that are singular.
        """
        is_found, pieces = False, self.pieces
        for number in range(0 if self.probes.is_blind else 3 * self.count):
            k, part, piece = number // 3, number % 3, self.owners[number // 3]
            marks = np.array([-1e-7, _UNSAMPLED, 1 - _UNSAMPLED, 1 + 1e-7])
            first, last = self.starts[k] + self.widths[k] * marks[part + np.arange(2)]
            is_allowed = True
            if first < 0 or last > 1:
                depth, edge = self.depths[piece, part // 2], piece + part // 2
                # One cut can't move with both of two points that coincide.
                is_fixed = edge < pieces.count and not pieces.moves[edge]
                if last > 1 and (pieces.is_tied[piece] or is_fixed):
                    depth = max(depth, self.depths[edge, 0])
                else:
                    margin = _NEAREST * self.widths[k]
                    first, last = max(first, margin), min(last, 1 - margin)
                is_allowed = depth < _LEAST_DEPTH
            if is_allowed and not is_found:
                jets, allowed = (self._jet(piece),) * 2, self.tolerances[:, None]
                is_found = self.probes.has_moving_jump((first, last), jets, allowed)
        return is_found
