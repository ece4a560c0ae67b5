"""Whole programs, written with no thought for differentiation, against finite differences."""

import pytest
from check import check_case
from programs import NAMES, load

from pyad.call.plan.fitting import Fitter

RECORD_ONCE = {
    "model_economy",
    "model_glacier",
    "model_power_grid",
    "python_bucket_runoff",
    "python_gauss_seidel_csr",
    "python_heat_solver",
    "python_numba_argon",
    "python_shock_tube",
}
TAPE_NO_LOOP = {"library_heat_sink_topology", "library_truss_bridge", "library_xray_spectrum"}


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("name", NAMES)
def test_unmodified(name, backend):
    prep = check_case(load(name), backend=backend)
    if backend != "dynamic" and (name.startswith("array_") or name in RECORD_ONCE):
        assert prep.stats.recordings == 1


@pytest.mark.parametrize(("backend", "schedule"), [("compiled", (3, 4)), ("interpreted", (2, 12))])
@pytest.mark.parametrize("name", NAMES)
def test_with_checkpoints_forced(name, backend, schedule, monkeypatch):
    def forced(self, optimise):
        return self._with(optimise, budget=0, forced=schedule)

    for method in (Fitter.fit, Fitter.draft):
        monkeypatch.setattr(
            Fitter,
            method.__name__,
            lambda self, how, method=method: (forced if self._checkpointed else method)(self, how),
        )
    prep = check_case(load(name), draws=(0, 1), backend=backend)
    assert ("Checkpoints: none" in prep.explain()) == (name in TAPE_NO_LOOP)
