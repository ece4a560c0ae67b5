"""The ways to integrate: beside SciPy's explicit or implicit steps, or by pyad's alone."""

from typing import Any

import numpy as np

import pyad
from pyad.library.base.elementwise import with_derivative
from pyad.library.stiff.jacobians import Hint
from pyad.library.stiff.real_steps import RealSteps
from pyad.polyfills import CannotPolyfill, Floats, Function, Ints, Rates, Truth, stacked
from pyad.polyfills.probes import Probes, warned
from pyad.polyfills.radau import Radau
from pyad.polyfills.runge_kutta import PAIRS, Control, integrate_until
from pyad.polyfills.solutions import Integration, from_reals, to_reals
from pyad.polyfills.stepping import Span, Steps, choose_steps
from pyad.polyfills.trajectories import Trajectory
from pyad.tracing.concretisation import is_ever_active

# Where all is at rest, the error is zero whatever the step, and a long one could miss a pulse.
_FEWEST_STEPS, _FEWEST_STEPS_BESIDE_SCIPYS = 200, 50
# Errors add up over the steps, and an explicit pair's estimate is too low at a kink.
_MARGIN = 100
_MOST_EXPLICIT_STEPS, _MOST_STEPS_BEYOND_SCIPYS = 20_000, 200_000
# The pace of so many explicit steps tells whether those to come cost more than an implicit run.
# That is worth this many of them, and more where a factorisation is more work than a few stages.
_PACED_STEPS, _IMPLICIT_RUN, _WORK_OF_A_STEP = 50, 1500, 100
_STORED = (
    "The function that is integrated has stored this, at a point that the solver's steps chose.",
    "Compute it again from the solution that the solver returns.",
)


class Problem:
    """An initial value problem, with the caller's tolerances.

    `elapsed` is how long the run that this is a part of has lasted before it.
    """

    def __init__(
        self,
        rates: Rates,
        span: Span,
        y0: Floats,
        control: Control,
        hint: Hint,
        elapsed: float = 0.0,
    ) -> None:
        self.rates, self.span, self.y0, self.control, self.hint = rates, span, y0, control, hint
        self._held, self._elapsed = pyad.stop_gradient((np.array(span), elapsed))

    def explicit(self, method: str, is_over: Function, is_dense: bool) -> tuple[Integration, Ints]:
        """SciPy's explicit steps, taken here, and its `nfev`, `njev` and `nlu`."""

        def held_rates(t: float, y: Floats) -> Any:
            given = self._for_stores(y, link)
            found = self.rates(t, given)
            y[...] = pyad.stop_gradient(given)
            return pyad.stop_gradient(found)

        probes = self._probes(spare=0)
        link = self._link(probes)
        first_rate, y = pyad.stop_gradient((self.rates(self.span[0], self.y0), self.y0))
        scipys, evaluations = integrate_until(
            is_over, held_rates, self._held, y, first_rate, PAIRS[method], self.control, is_dense
        )
        pair = PAIRS["RK45" if method == "RK23" else method]
        return self._beside(scipys, pair, probes, _MARGIN), np.array([evaluations, 0, 0])

    def implicit(
        self, method: str, options: dict[str, Any], is_over: Function, is_dense: bool
    ) -> tuple[Integration, Ints]:
        """The steps of SciPy's own implicit solver, and its `nfev`, `njev` and `nlu`."""
        probes, (t, end), y0 = self._probes(spare=0), self._held, pyad.stop_gradient(self.y0)
        options = {"fun": self.rates, "t0": t, "y0": y0, "t_bound": end, **options}
        solver, counts = RealSteps(method, options, is_dense=is_dense), np.zeros(3, int)
        times, states, interpolants, step = [t], [y0], [], 0
        while True:
            t, y, terms, counts[:], has_failed = solver.step(step)
            if has_failed:
                raise CannotPolyfill("an integration whose steps shrink to nothing")
            step += 1
            times.append(t)
            states.append(y)
            interpolants.append(terms)
            if is_over(t, y) or t == end:
                break
        terms = stacked(interpolants)
        scipys = Trajectory(stacked(times), stacked(states), terms[:, 1:], terms[:, 0])
        run = self._beside(scipys, Radau(probes, self._held[0], self.hint), probes, 1)
        self._leave_stores(probes, run.steps)
        return run, counts

    def stiff(self, is_over: Function) -> tuple[Integration, Ints]:
        """Radau's steps alone, and about how many evaluations, Jacobians and factorisations."""
        probes = self._probes(spare=1)
        run = self._by_radau(Radau(probes, self._held[0], self.hint), probes, is_over)
        efforts = run.steps.iterations
        return run, np.array([3 * (efforts + 1).sum(), len(efforts), 2 * len(efforts)])

    def states_at(self, t: Floats, is_stiff: bool = False) -> Floats:
        """A row for each time: by an explicit pair, unless Radau's method is much cheaper."""
        if self.span[0] == self.span[1]:
            return self._at_start(t)
        return self.stiff(_never)[0].at(t) if is_stiff else self._switching(t)

    def _at_start(self, t: Floats) -> Floats:
        """`y0` for each time. A step of length zero gives it the derivatives by the times."""
        start, y0 = self.span[0], to_reals(self.y0)
        states = np.tile(y0, (len(t), 1))
        for k in range(len(t) if is_ever_active(t) or is_ever_active(start) else 0):
            after, _ = PAIRS["RK45"].advance(self._in_reals, start, t[k] - start, y0, 0, False)
            states[k] = with_derivative(y0, after)
        return from_reals(states, self.y0)

    def _switching(self, t: Floats) -> Floats:
        probes, pair, (start, end) = self._probes(spare=1), PAIRS["RK45"], self._held
        radau = None if probes.is_blind else Radau(probes, start, self.hint)
        worth = _IMPLICIT_RUN * (1 + radau.system.work / _WORK_OF_A_STEP) if radau else np.inf
        counts, mark = np.zeros(2, int), np.array([start])

        def seems_stiff(now: float, is_stiff_step: int) -> Truth:
            counts[0] += 1
            counts[1] += is_stiff_step
            is_slow = False
            if counts[0] % _PACED_STEPS == 0:
                to_come = _PACED_STEPS * abs(end - now) / abs(now - mark[0])
                is_slow = counts[1] > _PACED_STEPS // 2 and to_come > worth
                counts[1], mark[0] = 0, now
            return is_slow or counts[0] >= _MOST_EXPLICIT_STEPS

        finer = self._refined(_MARGIN, end, _FEWEST_STEPS)
        steps = choose_steps(pair, probes, self._held, finer, _never, gives_up=seems_stiff)
        if radau is None or steps.is_finished:
            self._leave_stores(probes, steps)
            states = Integration(pair, probes, steps, self.span, self.y0, self.control).at(t)
        else:
            states = self._by_radau(radau, probes, _never).at(t)
        return states

    def _beside(
        self, scipys: Trajectory, method: Any, probes: Probes, margin: float
    ) -> Integration:
        """The derivative's steps subdivide SciPy's, and so pass over nothing that those found."""
        stops = scipys.times
        finer = self._refined(margin, stops[-1], _FEWEST_STEPS_BESIDE_SCIPYS)
        patience = _MOST_STEPS_BEYOND_SCIPYS + 10 * len(stops)
        steps = choose_steps(method, probes, stops, finer, _never, patience)
        return Integration(method, probes, steps, self.span, self.y0, self.control, scipys)

    def _by_radau(self, radau: Radau, probes: Probes, is_over: Function) -> Integration:
        """Radau's estimate of its error is two orders too cautious, so it needs no margin."""
        finer = self._refined(1, self._held[1], _FEWEST_STEPS)
        finer.rtol = np.maximum(finer.rtol, 1e-11)
        steps = choose_steps(
            radau, probes, self._held, finer, lambda t, x: is_over(t, from_reals(x, self.y0))
        )
        self._leave_stores(probes, steps)
        return Integration(radau, probes, steps, self.span, self.y0, self.control)

    def _leave_stores(self, probes: Probes, steps: Steps) -> None:
        """One plain call at the end, for the function that probes evaluate stores nothing."""
        if not probes.is_blind:
            y = from_reals(steps.last_state, self.y0)
            self.rates(steps.times[-1], self._for_stores(y, self._link(probes)))

    def _for_stores(self, y: Floats, link: float) -> Floats:
        """A copy of a state that has no derivative, which warns if one is asked of it."""
        return from_reals(warned(to_reals(y), link, np.True_, _STORED), self.y0)

    def _link(self, probes: Probes) -> float:
        return probes.link(to_reals(self.y0).sum() + self.span[0] + self.span[1], 0.0)

    def _in_reals(self, t: float, x: Floats) -> Floats:
        return to_reals(self.rates(t, from_reals(x, self.y0)))

    def _probes(self, spare: int) -> Probes:
        moves = is_ever_active(self.y0) or is_ever_active(self.span[0])
        return Probes(self._in_reals, self.span[0], to_reals(self.y0), moves_y=moves, spare=spare)

    def _refined(self, margin: float, end: float, fewest: int) -> Control:
        """Tighter limits, on the state in real numbers."""
        control, y0 = self.control, self.y0
        parts = 2 if np.iscomplexobj(y0) else 1
        rtol, atol = (np.tile(np.zeros(len(y0)) + x, parts) for x in (control.rtol, control.atol))
        longest = min(control.max_step, (abs(end - self._held[0]) + self._elapsed) / fewest)
        return Control(np.maximum(rtol / margin, 1e-13), atol / margin, longest)


def _never(t: float, y: Floats) -> bool:
    return False
