"""Whole programs, written with no thought for differentiation, against finite differences."""

import pytest
from check import check_case
from programs import NAMES, load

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


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("name", NAMES)
def test_unmodified(name, backend):
    prep = check_case(load(name), backend=backend)
    if backend != "dynamic" and (name.startswith("array_") or name in RECORD_ONCE):
        assert prep.stats.recordings == 1
