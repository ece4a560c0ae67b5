"""The steps of SciPy's own `Radau`, `BDF` and `LSODA`, which run in Python on each call.

The number of steps is known only at run time, so the program asks for one at a time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate
import scipy.sparse

from pyad.library.base.fallback import concrete_tree
from pyad.library.base.operands import as_static, unwrapped
from pyad.library.base.outlined import followed, outline
from pyad.library.base.subprograms import Subprogram, call_with_subprograms
from pyad.library.scipy.sparse_matrix import SparseMatrix
from pyad.tracing.elements import BOOL, FLOAT, INT

_INTERPOLANT_DEGREES = {"Radau": 3, "BDF": 5, "LSODA": 12}


class _Option(NamedTuple):
    """An argument of SciPy's solver, which `make` builds from the plain values of `inputs`."""

    make: Callable[..., Any]
    inputs: Sequence[Any]


def _matrix(value: Any) -> _Option:
    if scipy.sparse.issparse(value) and not isinstance(value, SparseMatrix):
        value = SparseMatrix.standing_for(value)
    if not isinstance(value, SparseMatrix):
        return _Option(lambda x: x[()], [as_static(value)])
    places, shape = (value.rows, value.columns), value.shape
    return _Option(lambda entries: scipy.sparse.csc_array((entries, places), shape), [value.values])


def _function(f: Callable[..., Any], t: Any, y: Any) -> _Option:
    """`f(t, y)`, which gives an array or a sparse matrix, as a subprogram."""
    makers = []

    def entries(t: Any, y: Any) -> Any:
        make, (values,) = _matrix(followed(f)(unwrapped(t), y))
        makers.append(make)
        return values

    function, data = outline(entries, t, y)
    program, make = Subprogram(function), makers[-1]

    def bound(*data: Any) -> Callable[..., Any]:
        run = program.bound(*data)
        return lambda t, y: make(run(t, y))

    return _Option(bound, data)


class _Run(threading.local):
    """The solver that this thread last stepped. Going on with it saves starting again."""

    inputs: Sequence[np.ndarray] = ()
    solver: Any = None
    steps = 0


class _Stepper:
    """A pure function from the options' inputs and a step's number to what `RealSteps` gives."""

    def __init__(self, method: str, options: dict[str, _Option], degree: int) -> None:
        self._solver, self._run = getattr(scipy.integrate, method), _Run()
        self._makers = [(name, make, len(inputs)) for name, (make, inputs) in options.items()]
        self._fractions = (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2
        self._powers = np.vander(self._fractions, increasing=True)

    def __call__(self, step: Any, *inputs: np.ndarray) -> tuple[Any, ...]:
        run = self._run
        goes_on = 0 < step == run.steps and all(map(_are_same, inputs, run.inputs))
        run.steps = 0  # in case a step raises
        if not goes_on:
            run.inputs = [x.copy() for x in inputs]
            run.solver = self._start(run.inputs)
        solver = run.solver
        for _ in range(1 if goes_on else step + 1):
            solver.step()
        has_failed, terms = solver.status == "failed", np.zeros(())
        if solver.status == "running":
            run.steps = int(step) + 1
        if len(self._fractions) > 1 and not has_failed:
            times = solver.t_old + self._fractions * (solver.t - solver.t_old)
            terms = np.linalg.solve(self._powers, solver.dense_output()(times).T)
        return solver.t, solver.y, terms, [solver.nfev, solver.njev, solver.nlu], has_failed

    def _start(self, inputs: Sequence[np.ndarray]) -> Any:
        options, rest = {}, iter(inputs)
        for name, make, count in self._makers:
            options[name] = make(*(next(rest) for _ in range(count)))
        return self._solver(**options)


def _are_same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.tobytes() == b.tobytes()


class RealSteps:
    """One integration by the solver class that `method` names. Nothing here has a derivative.

    `options` has the arguments of that class. Those that are None are left out.
    """

    def __init__(self, method: str, options: dict[str, Any], *, is_dense: bool) -> None:
        t, y = as_static(options["t0"], FLOAT), as_static(options["y0"])
        given = {}
        for name, value in options.items():
            if name in ("lband", "uband") and value is not None:
                given[name] = _Option(partial(int, concrete_tree(value, "a bandwidth")), [])
            elif value is not None:
                given[name] = _function(value, t, y) if callable(value) else _matrix(value)
        degree = _INTERPOLANT_DEGREES[method] if is_dense else 0
        self._name, self._stepper = f"SciPy's {method}", _Stepper(method, given, degree)
        self._inputs = [x for option in given.values() for x in option.inputs]
        state, terms = (y.shape, y.dtype), ((degree + 1, *y.shape), y.dtype)
        self._outputs = [((), FLOAT), state, terms, ((3,), INT), ((), BOOL)]

    def step(self, number: Any) -> tuple[Any, Any, Any, Any, Any]:
        """The time and the state after a step, its interpolant, the counts, and if it failed.

        The interpolant is a series in the fraction of the step. The counts are `nfev`, `njev` and
        `nlu`.
        """
        t, y, terms, counts, has_failed = call_with_subprograms(
            self._name, self._stepper, [number, *self._inputs], self._outputs
        )
        return unwrapped(t), y, terms, counts, unwrapped(has_failed)
