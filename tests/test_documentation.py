"""The docstrings' examples, the manual's snippets and the example programs all run."""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyad

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
PUBLIC = {name: getattr(pyad, name) for name in pyad.__all__ if name != "testing"}
PUBLIC["check_pullback"] = pyad.testing.check_pullback
PACKAGES = ["call", "interop", "operators", "operators.nested", "pickling"]
DOCUMENTED = PUBLIC | {name: importlib.import_module(f"pyad.{name}") for name in PACKAGES}
RUN_NOTEBOOK = """
import json, sys
for cell in json.load(sys.stdin)["cells"]:
    if cell["cell_type"] == "code":
        get_ipython().run_cell("".join(cell["source"]), store_history=True).raise_error()
"""


def skip_without_imports(source):
    for extra in re.findall(r"^(?:from|import) (\w+)", source, re.MULTILINE):
        if not importlib.util.find_spec(extra):
            pytest.skip(f"needs {extra}")


def run_example(name, *args):
    command = [sys.executable, ROOT / "examples" / name, *args]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if ">>>" in DOCUMENTED[name].__doc__])
def test_docstring_example(name):
    names = {"np": np, "pyad": pyad, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    skip_without_imports("".join(step.source for step in example.examples))
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in PAGES[page]])
def test_snippets(page, tmp_path):
    snippets = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    script = tmp_path / "snippets.py"
    script.write_text("\n".join(["import numpy as np", "import pyad", *snippets]), "utf-8")
    skip_without_imports("\n".join(snippets))
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!http)([\w./]*)#?([\w-]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_page_and_every_name_is_listed():
    assert [p for p in PAGES if p != "README.md" and f"({p})" not in PAGES["README.md"]] == []
    assert [name for name in PUBLIC if not re.search(rf"\b{name}\b", PAGES["docs/api.md"])] == []


def test_some_test_runs_each_example():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [path for path in ROOT.glob("examples/[a-z]*") if f'"{path.name}"' not in tests] == []


def test_seismic_misfit_falls(tmp_path):
    printed = run_example("seismic.py", "--iterations", "8", "--picture", tmp_path / "models.png")
    misfits = [float(x) for x in re.findall(r"misfit +(\S+)", printed)]
    assert misfits == sorted(misfits, reverse=True) and misfits[-1] < misfits[0] / 3
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")


def test_steady_fit_comes_near_the_truth(tmp_path):
    printed = run_example("steady_fit.py", "--iterations", "15", "--picture", tmp_path / "fit.png")
    assert float(re.search(r"relative error (\S+)", printed)[1]) < 0.5
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_some_of_many_starts_come_near_the_truth(tmp_path):
    printed = run_example("many_starts.py", "--starts", "12", "--picture", tmp_path / "fits.png")
    assert float(re.search(r"relative error (\S+)", printed)[1]) < 0.2
    assert (tmp_path / "fits.png").read_bytes().startswith(b"\x89PNG")


def test_dense_layers_learn_and_allocate_no_array():
    printed = run_example("dense_layers.py")
    losses = [float(x) for x in re.findall(r"loss (\S+)", printed)]
    assert losses[-1] < losses[0] / 20
    assert int(re.search(r"at most (\d+) bytes", printed)[1]) < 1000


def test_tutorial_notebook_finds_the_burner(tmp_path):
    """Its cells run in IPython, which shows the value of each."""
    pytest.importorskip("IPython")
    command = [sys.executable, "-m", "IPython", "--colors=nocolor", "-c", RUN_NOTEBOOK]
    environment = {**os.environ, "MPLBACKEND": "agg", "IPYTHONDIR": str(tmp_path)}
    notebook = (ROOT / "examples" / "tutorial.ipynb").read_text("utf-8")
    printed = subprocess.run(
        command, input=notebook, env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert re.search(r"derivative +In\[\d+]:\d+\s+`while high", printed)
    assert "no problems" in printed and "Lines with 1%" in printed
    found = re.search(r"found \[(.*?)]", printed)[1].split()
    np.testing.assert_allclose(list(map(float, found)), [0.7, 1.5, 0.03], rtol=0.1)


def test_c_routine_agrees_with_finite_differences():
    assert "agrees" in run_example("c_routine.py")


def test_stiff_solver_reaches_the_end():
    assert "successfully" in run_example("stiff_ode.py")
