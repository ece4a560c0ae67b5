"""Polyfills of the classes `ode` and `complex_ode`. Each `integrate` is a run of its own."""

import re
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

import pyad
from pyad.library.stiff.jacobians import Hint
from pyad.polyfills import Floats, Function, as_solver
from pyad.polyfills.integrations import Problem
from pyad.polyfills.runge_kutta import Control
from pyad.tracing.trace import unsupported

__all__ = ["complex_ode", "ode"]

# In SciPy's order: a name picks the first that it is the start of.
_INTEGRATORS = ("vode", "zvode", "dopri5", "dop853", "lsoda")


class ode:
    """As `odeint` from each time to the next, with Radau's method from the start under "bdf"."""

    def __init__(self, f: Function, jac: Function | None = None) -> None:
        self.f, self.jac = f, jac
        self.f_params: tuple[object, ...] = ()
        self.jac_params: tuple[object, ...] = ()
        self.t, self._origin, self._y = 0.0, 0.0, np.zeros(1)
        self.set_integrator("")

    @property
    def y(self) -> Floats:
        return self._y

    def set_integrator(self, name: str, **options: Any) -> Self:
        matches = [known for known in _INTEGRATORS if re.match(name, known, re.IGNORECASE)]
        if not matches:
            raise unsupported(f"`ode` with the integrator {name!r}")
        self._name, self._options = matches[0], options
        return self

    def set_initial_value(self, y: ArrayLike, t: float = 0.0) -> Self:
        self._y, self.t, self._origin = np.array(y, self._dtype(), ndmin=1), t, t
        return self

    def set_f_params(self, *args: object) -> Self:
        self.f_params = args
        return self

    def set_jac_params(self, *args: object) -> Self:
        self.jac_params = args
        return self

    def set_solout(self, solout: object) -> NoReturn:
        raise unsupported("`ode` with `set_solout`")

    def successful(self) -> bool:
        return True  # A run that fails is an error.

    def get_return_code(self) -> int:
        return 1 if self._name.startswith("dop") else 2

    def integrate(self, t: float, step: bool = False, relax: bool = False) -> Floats:
        options = self._options
        y0: Floats = np.asarray(self._y, self._dtype())
        if (step or relax) and not self._name.startswith("dop"):
            raise unsupported("`ode.integrate` with `step` or `relax`")

        def rates(t: float, y: Floats) -> Floats:
            return np.asarray(self.f(t, y, *self.f_params), y0.dtype).reshape(y0.shape)

        rtol, atol = np.asarray(options.get("rtol", 1e-6)), np.asarray(options.get("atol", 1e-12))
        longest = float(options.get("max_step", 0.0))
        control = Control(*pyad.stop_gradient((rtol, atol, longest if longest > 0 else np.inf)))
        span = np.float64(self.t), np.float64(t)
        hint = Hint(None, options.get("lband"), options.get("uband"))
        problem = Problem(rates, span, y0, control, hint, abs(span[0] - self._origin))
        is_stiff = self._name.endswith("vode") and options.get("method", "adams").lower() == "bdf"
        self._y, self.t = as_solver(problem.states_at, np.array([t], float), is_stiff)[0], float(t)
        return self._y

    def _dtype(self) -> type:
        return complex if self._name == "zvode" else float


class complex_ode(ode):
    """An `ode` whose state is complex under any integrator."""

    def _dtype(self) -> type:
        return complex
