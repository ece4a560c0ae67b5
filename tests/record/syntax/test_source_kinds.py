"""Functions from a script, a notebook, `python -c` and `exec`, and from files that have changed."""

import gc
import heapq
import importlib.abc
import importlib.util
import os
import runpy
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from recording_checks import agrees, check, check_staged, draw, prepare, unrolled_loops

import pyad
from pyad.support.ownership import is_users_module

MODEL = """
import math
import numpy as np

GAIN = 0.5
SCRATCH = np.zeros(5)

def f(y, x):
    total = np.zeros(5, dtype=float)
    for n in range(3):
        SCRATCH[:] = x * x
        total += GAIN * SCRATCH * math.cos(float(x[0]))
    if isinstance(x, np.ndarray) and x[1] > 0:
        total *= 2
    y[:] = total.astype(np.float64)
"""
REPORT = """
import pyad
y, x = np.zeros(5), np.ones(5)
prep = pyad.prepare_pullback(f, y, x, backend="interpreted")
print(prep.pullback(y, x, seed=np.ones(5))[2] / math.cos(1), prep.explain().splitlines()[-1])
"""


def assert_staged(output):
    derivative, _, rest = output.strip().partition(" ")
    assert float(derivative) == pytest.approx(6) and rest == "Unrolled loops: none"


def run(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True, **options
    ).stdout


def test_script_even_one_named_like_a_standard_module(tmp_path):
    (tmp_path / "wave.py").write_text(MODEL + REPORT)
    assert_staged(run(str(tmp_path / "wave.py")))


def test_command_line():
    assert_staged(run("-c", MODEL + REPORT))


def test_notebook():
    manager = pytest.importorskip("jupyter_client.manager")
    kernel = manager.KernelManager(transport="ipc")
    kernel.kernel_spec.argv[0] = sys.executable
    kernel.start_kernel()
    client, printed = kernel.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        imports, _, rest = MODEL.partition("GAIN")
        for cell in (imports, "%precision 4\nGAIN" + rest, REPORT):
            reply = client.execute_interactive(
                cell,
                timeout=120,
                output_hook=lambda m: printed.append(m["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert_staged("".join(printed))


def test_timed_cells():
    """Each has one file name, and here the latest and the earliest define another `f`."""
    pytest.importorskip("IPython")
    stale = MODEL.replace("GAIN * SCRATCH", "GAIN + SCRATCH")
    refused = "def g(a):\n    for _ in a:\n        scipy.linalg.schur(a)[0].sum()"
    cells = [
        f"%%time{stale}",
        f"%%capture\n%%time{MODEL}\nkept = f",
        f"%%time{stale}",
        f"f = kept{REPORT}",
        f"%%timeit -q -n1 -r1{MODEL}{REPORT}",
        f"%%time\nimport scipy.linalg\n{refused}",
        "pyad.grad(g)(np.eye(2))",
    ]
    script = (
        "from IPython import InteractiveShell\nfrom traitlets.config import Config\n"
        "shell = InteractiveShell.instance(config=Config(HistoryManager={'enabled': False}))\n"
        f"for cell in {cells!r}: shell.run_cell(cell)"
    )
    printed = run("-c", script)
    reports = [line for line in printed.splitlines() if "Unrolled" in line]
    assert len(reports) == 2, printed
    for report in reports:
        assert_staged(report)
    assert "line 4\n    scipy.linalg.schur(a)[0].sum()\n" in printed


def test_prompt_with_a_history(tmp_path):
    pytest.importorskip("readline")
    typed = MODEL.replace("float64)\n", "float64)\n\n")
    stale = typed.replace("GAIN * SCRATCH", "GAIN + SCRATCH")
    history = [line for line in (stale + typed + stale).splitlines() if line]
    # A prompt keeps its history only on a terminal.
    start = (
        f"import readline; readline.clear_history(); _ = [*map(readline.add_history, {history})]"
    )
    home = {"HOME": str(tmp_path), "PYTHON_HISTORY": str(tmp_path / "history")}
    assert_staged(run("-i", "-c", start, input=typed + REPORT, env=os.environ | home))


def executed(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def test_exec_is_guarded_and_leaves_its_globals_as_they_were():
    namespace = executed(MODEL)
    before, f = dict(namespace), namespace["f"]
    prep = prepare(f)
    assert namespace.keys() == before.keys() and all(namespace[k] is before[k] for k in before)
    assert not namespace["SCRATCH"].any()
    for seed in range(4):
        agrees(prep, f, seed=seed)
    assert prep.stats.recordings == 2  # one for each side of the branch
    namespace["GAIN"] = 4.0
    agrees(prep, f)


def test_exec_with_classes_closures_and_effects(capsys):
    namespace = executed(
        """
import numpy as np

class Model:
    weights = np.arange(5.0)

    def __init__(self):
        self.buffer, self.calls = np.zeros(5), 0

    def apply(self, x):
        self.calls += 1
        self.buffer[:] = np.sin(x) * self.weights
        return self.buffer + np.zeros(5)

def make(k):
    def f(y, x, model):
        print("call")
        y[:] = k * model.apply(x) + sum(v * k for v in x)
    return f
"""
    )
    f, model = namespace["make"](2.0), namespace["Model"]()
    prep = prepare(f, model)
    assert capsys.readouterr().out == "" and model.calls == 0 and not model.buffer.any()
    prep(*draw(1), model)
    assert capsys.readouterr().out == "call\n" and model.calls == 1
    namespace["Model"].weights[:] = 3.0
    agrees(prep, f, model)


def test_function_with_no_source_leaves_the_loop_around_it_staged():
    rate = eval("lambda u: np.sin(u) * 0.5")

    def f(y, x):
        for _ in range(100):
            y[:] = rate(y + x)

    assert unrolled_loops(check(f)) == []


def test_file_edited_since_import_is_not_believed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(y, x):\n    y[:] = 2 * x\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def f(y, x):\n    y[:] = 3 * x\n")
    check(module.f)


@pytest.mark.parametrize(
    "before, after",
    [
        ("g = lambda a, b: a - b", "g = lambda b, a: a - b"),
        ("g = lambda *a, b=0: x * a[0]", "g = lambda b=0, *a: x * a[0]"),
    ],
)
def test_edit_that_only_reorders_parameters_is_noticed(before, after, tmp_path):
    path, text = tmp_path / "edited.py", "def f(y, x):\n    {}\n    y[:] = g(x, 2 * x)\n"
    path.write_text(text.format(before))
    f = runpy.run_path(str(path))["f"]
    path.write_text(text.format(after))
    check(f)


def test_lambdas_on_one_line_are_told_apart():
    double, square = (lambda y, x: np.copyto(y, 2 * x)), (lambda y, x: np.copyto(y, x * x))
    check(square)
    check(double)


STATE = SimpleNamespace(weight=np.ones(5))


class Keyed:
    def __init__(self, value):
        self.value = value

    def __lt__(self, other):
        return self.value * STATE.weight[0] < other.value * STATE.weight[0]


def test_method_that_c_code_calls_sees_what_the_function_has_written():
    def f(y, x):
        STATE.weight[0] = -1.0
        y[:] = [item.value for item in sorted(Keyed(value) for value in x)]

    prep, (y, x) = prepare(f), draw(1)
    prep.pullback(y, x, seed=x)
    assert y.tolist() == sorted(x, reverse=True) and STATE.weight[0] == 1


def test_closure_that_c_code_calls_is_refused():
    weights = np.ones(5)

    class Local(Keyed):
        def __lt__(self, other):
            return self.value * weights[0] < other.value

    def f(y, x):
        heap = [Local(value) for value in x]
        heapq.heapify(heap)
        y[:] = heap[0].value

    with pytest.raises(pyad.UnsupportedError, match="weights"):
        prepare(f)


def test_no_collection_runs_finalizers_among_code_with_no_hooks():
    f = executed("def f(y, x): y[:] = [x[k] for k in range(5)]")["f"]
    seen = []
    gc.callbacks.append(lambda *_: seen.append(sys.getprofile()))
    thresholds = gc.get_threshold()
    gc.set_threshold(1)
    try:
        prepare(f)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    assert set(seen) == {sys.getprofile()} and gc.isenabled()


def test_module_in_a_zip_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("zipped_model.py", MODEL)
    monkeypatch.syspath_prepend(tmp_path / "model.zip")
    monkeypatch.delitem(sys.modules, "zipped_model", raising=False)
    check_staged(importlib.import_module("zipped_model").f)


def test_module_that_only_its_loader_has_the_source_of():
    class InMemory(importlib.abc.InspectLoader):
        def get_source(self, name):
            return MODEL

    spec = importlib.util.spec_from_loader("stored_model", InMemory())
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    check_staged(module.f)


WAVE = """
class Wave:
    def __init__(self, height):
        self.height = height

    def energy(self):
        return self.height**2
"""


@pytest.mark.parametrize(
    "file", ["wave.py", "code/__init__.py", "h5py.py", "rich/rich.py", "dask/__init__.py"]
)
def test_class_in_a_module_named_like_a_library(file, tmp_path, monkeypatch):
    (path := tmp_path / file).parent.mkdir(exist_ok=True)
    path.write_text(WAVE)
    name = file.partition("/")[0].removesuffix(".py")
    spec = importlib.util.spec_from_file_location(name, path)
    for loaded in [key for key in sys.modules if key.startswith(f"{name}.")]:
        monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    found = pyad.gradient(lambda wave: wave.energy(), module.Wave(3.0), backend="interpreted")
    assert found.height == 6.0


def test_class_in_a_file_that_is_loaded_beside_the_standard_module_of_its_name(tmp_path):
    (path := tmp_path / "types.py").write_text(WAVE)
    for name in "types", "signal":
        importlib.import_module(name)
        wave = runpy.run_path(path, run_name=name)["Wave"](3.0)
        assert pyad.gradient(lambda w: w.height**2, wave, backend="interpreted").height == 6.0


@pytest.mark.parametrize("name", ["dask", "jax", "mpi4py", "numba", "pandas", "scipy", "tqdm"])
def test_known_libraries_are_not_taken_for_the_users(name):
    assert not is_users_module(pytest.importorskip(name))
