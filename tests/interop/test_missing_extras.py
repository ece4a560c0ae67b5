"""A missing library gives an error that names what to install, and nothing imports one early."""

import subprocess
import sys

import numpy as np
import pytest

import pyad


@pytest.mark.parametrize(
    ("name", "package", "keywords"),
    [
        ("linear_operator", "scipy", {}),
        ("prepare_jacobian", "scipy", {"sparse": True}),
        ("to_torch", "torch", {}),
        ("to_jax", "jax", {}),
    ],
)
def test_error_names_what_to_install(name, package, keywords, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        getattr(pyad, name)(lambda x: x * x, np.ones(2), outputs="return", **keywords)


def test_objective_and_the_other_names_import_no_extra():
    script = (
        "import sys, pyad; pyad.to_torch, pyad.to_jax, pyad.linear_operator;"
        "assert pyad.objective(lambda x: x * x, 0.0, backend='interpreted').fun([3.0])[1] == 6;"
        "assert not {'scipy', 'torch', 'jax'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
