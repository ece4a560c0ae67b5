"""A fault gives a clear error or the right result, with the arguments intact and pyad usable."""

import collections
import contextlib
import copy
import inspect
import os
import signal
import sys
import threading
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyad
from pyad import code_cache

FAST = {"backend": "interpreted"}
FOLDERS = os.path.dirname(pyad.__file__), contextlib.__file__
X = np.array([1.0, 2.0, 3.0])


def snapshot(value):
    """Equal for equal contents, and never equal if a stand-in or another type has got in."""
    if isinstance(value, SimpleNamespace):
        return snapshot(vars(value))
    if isinstance(value, dict):
        return [(key, snapshot(member)) for key, member in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return list(map(snapshot, value))
    return type(value), value.tobytes() if type(value) is np.ndarray else repr(value)


# Ctrl-C and failed allocations, at each place where Python can raise them


def raising_at(moment, error, action):
    """Run `action`, and raise `error` as it enters its `moment`-th function in pyad.

    Gives whether it raised, and the code of the functions that it entered.
    """
    entered = []

    def trace(frame, event, _):
        code = frame.f_code  # a generator is also entered when it is dropped, with no signal check
        if code.co_filename.startswith(FOLDERS) and not code.co_flags & inspect.CO_GENERATOR:
            entered.append(code)
            if len(entered) == moment:
                raise error

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except error:
        return True, entered
    finally:
        sys.settrace(previous)
    return False, entered


def moments(entered):
    """The last entry to each function. Set PYAD_EVERY_FAULT for all the entries."""
    if os.environ.get("PYAD_EVERY_FAULT"):
        return range(1, len(entered) + 1)
    return sorted({code: k for k, code in enumerate(entered, 1)}.values())


def advance(state, x):
    state.u *= x * state.rate
    state.count += 1
    state.table["last"] = state.u.sum()
    del state.table["old"]
    state.window.append(x[0])
    state.log.append(x[1])


def new_state():
    window = collections.deque([0.0, 0.0], maxlen=2)
    return SimpleNamespace(
        u=np.ones(3), rate=2.0, count=0, table={"old": 1, "kept": 2}, window=window, log=[]
    )


faults = pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])


def test_interrupt_anywhere_in_preparing_leaves_no_trace():
    state, limit = new_state(), sys.getrecursionlimit()

    def prepare():
        return pyad.prepare_pullback(advance, state, X, **FAST)

    prepare()
    for moment in moments(raising_at(0, KeyboardInterrupt, prepare)[1]):
        raising_at(moment, KeyboardInterrupt, prepare)
        assert snapshot(state) == snapshot(new_state()), moment
        assert sys.getrecursionlimit() == limit and sys.getprofile() is None
    assert_array_equal(prepare().pullback(state, X, seed=None), [0, 0, 0])


def call_of(kind, backend):
    if kind == "alone":
        prep = pyad.preallocate(advance, new_state(), X, backend=backend)
        return lambda state, out: prep(state, X)
    if kind == "jacobian":
        prep = pyad.prepare_jacobian(advance, new_state(), X, backend=backend)
        return lambda state, out: prep.jacobian(state, X, out=out)
    prep = pyad.prepare_pullback(advance, new_state(), X, backend=backend)
    seeds = [None, SimpleNamespace(u=X, rate=0.0, table={"last": 1.0}, log=[1.0])]
    return lambda state, out: prep.pullback(state, X, seeds=seeds, out=out[:2])


@faults
@pytest.mark.parametrize("kind", ["alone", "pullback", "jacobian"])
def test_fault_anywhere_in_a_call_commits_all_or_nothing(kind, error):
    call, before = call_of(kind, "interpreted"), (new_state(), np.full((6, 3), 7.0))
    before[0].rate = 2  # an int, which becomes a float for a while
    after = copy.deepcopy(before)
    call(*after)
    assert snapshot(after) != snapshot(before)
    entered = raising_at(0, error, lambda: call(*copy.deepcopy(before)))[1]
    for moment in range(1, len(entered) + 1):
        given = copy.deepcopy(before)
        has_raised, _ = raising_at(moment, error, lambda given=given: call(*given))
        assert snapshot(given) == snapshot(before if has_raised else after), entered[moment - 1]


@pytest.mark.parametrize("by_params", [False, True])
def test_interrupt_anywhere_in_an_objective_puts_the_values_back(by_params):
    model = SimpleNamespace(w=X.copy(), k=2.0)
    wrt, before = pyad.Params([model.w]) if by_params else 0, snapshot(model)
    problem = pyad.objective(lambda m: m.k * m.w @ m.w, model, wrt=wrt, **FAST)
    problem.fun(problem.x0)
    entered = raising_at(0, KeyboardInterrupt, lambda: problem.fun(problem.x0 + 1))[1]
    for moment in range(1, len(entered) + 1):
        raising_at(moment, KeyboardInterrupt, lambda: problem.fun(problem.x0 + 1))
        assert snapshot(model) == before, entered[moment - 1]
    assert problem.fun(problem.x0)[0] == 28


def test_interrupt_while_compiling_leaves_the_compiler_usable(tmp_path, monkeypatch):
    def prepare():
        return pyad.prepare_gradient(lambda x: np.sum(x**3), X)

    prepare()
    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path / "first"))
    entered = raising_at(0, KeyboardInterrupt, prepare)[1]
    for moment in moments(entered):
        if entered[moment - 1].co_filename.endswith(("jit.py", "code_cache.py", "programs.py")):
            monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path / str(moment)))
            raising_at(moment, KeyboardInterrupt, prepare)
            assert_array_equal(prepare().gradient(X), 3 * X**2)
            assert len(list((tmp_path / str(moment)).iterdir())) == 1


# Processes of their own


def in_child(check):
    """Run `check` in a forked child, which has half a minute."""
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def relax(y, x, steps):
    y[:] = x
    for _ in range(steps):
        y[:] = np.sin(y)


@pytest.mark.own_allocator
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_failed_allocation_of_an_arena_or_a_tape_in_a_fork(backend):
    import resource

    y, x, out = np.zeros(10**5), np.zeros(10**5), np.full(10**5, 7.0)
    prep = pyad.prepare_pullback(relax, y, x, 2, backend=backend, threads=1)

    def long(y, x):
        relax(y, x, 2000)

    def check():
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, resource.RLIM_INFINITY))
        with pytest.raises(MemoryError, match="memory_limit"):
            prep.pullback(y, x + 1, 2000, seed=x, out=out)
        with pytest.raises(MemoryError, match="memory_limit"):
            pyad.prepare_pullback(long, y, x, backend=backend, memory_limit="1 TiB")
        assert "Checkpoints: none" not in pyad.prepare_pullback(long, y, x, **FAST).explain()
        assert not y.any() and (out == 7).all()
        assert (prep.pullback(y, x, 3, seed=x + 1) == 1).all()

    in_child(check)


@forks
@pytest.mark.parametrize("backend", ["compiled", "dynamic"])
def test_fork_while_another_thread_is_in_a_call(backend):
    parent, inside, go_on = os.getpid(), threading.Event(), threading.Event()

    def wait():
        if os.getpid() == parent:
            inside.set()
            go_on.wait()

    def f(x):
        pyad.callback(wait)
        return np.sum(x**3)

    def check():
        assert_array_equal(prep.gradient(X), 3 * X**2)
        assert pyad.prepare_gradient(np.square, 1.0).gradient(3.0) == 6

    prep, results = pyad.prepare_gradient(f, X, backend=backend), []
    thread = threading.Thread(target=lambda: results.append(prep.gradient(2 * X)))
    thread.start()
    try:
        assert inside.wait(60)
        in_child(check)
    finally:
        go_on.set()
        thread.join()
    assert_array_equal(results, [12 * X**2])


@forks
def test_fork_while_other_threads_record_and_use_the_pool():
    state, stop = new_state(), threading.Event()
    y, x = np.zeros((2, 300_000))
    prep = pyad.prepare_pullback(relax, y, x, 3, threads=2)

    def record():
        while not stop.is_set():
            pyad.prepare_pullback(advance, state, X, **FAST)

    def sweep():
        while not stop.is_set():
            prep.pullback(y, x, 3, seed=x)

    def check():
        assert snapshot(state) == snapshot(new_state())
        assert (prep.pullback(y, x, 3, seed=x + 1) == 1).all()
        assert pyad.gradient(lambda t: t**3, 2.0) == 12

    threads = [threading.Thread(target=target) for target in (record, sweep)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(8):
            in_child(check)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@forks
def test_fork_from_a_callback_of_the_same_prep():
    parent = os.getpid()

    def fork():
        if os.getpid() == parent:
            in_child(lambda: assert_array_equal(prep.gradient(2 * X), 4 * X))

    def f(x):
        pyad.callback(fork)
        return x @ x

    prep = pyad.prepare_gradient(f, X, **FAST)
    assert_array_equal(prep.gradient(X), 2 * X)


# The user's own code


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("error", [OSError, MemoryError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("place", ["callback", "rule", "pullback"])
def test_exception_in_a_rule_or_callback_arrives_and_changes_nothing(place, error, backend):
    broken = set()

    def step(name, value):
        if name in broken:
            raise error(name)
        return value

    def double(a):
        return step("rule", 2 * a)

    pyad.rule(double)(lambda config, a: (double(a), lambda d: (step("pullback", 2 * d),)))

    def f(y, x):
        y[:] = x
        for _ in range(3):
            y[:] = double(y)
            pyad.callback(step, "callback", 0)

    y, out = np.zeros(3), np.full(3, 7.0)
    prep = pyad.prepare_pullback(f, y, X, backend=backend)
    broken.add(place)
    with pytest.raises(error, match=place):
        prep.pullback(y, X, seed=X, out=out)
    assert not y.any() and (out == 7).all()
    broken.clear()
    assert_array_equal(prep.pullback(y, X, seed=X), 8 * X)


# The code cache. `tests/core/test_code_cache.py` has damaged entries.


@pytest.mark.parametrize("step", ["tempfile.mkstemp", "os.replace", "os.utime"])
def test_cache_that_is_read_only_or_full_costs_nothing_else(step, tmp_path, monkeypatch):
    def refuse(*args, **keywords):
        raise OSError("read-only, or full")

    monkeypatch.setenv("PYAD_CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(step, refuse)
        for _ in range(2):
            assert_allclose(pyad.prepare_gradient(np.sin, 1.0).gradient(2.0), np.cos(2))
    assert all(code_cache.load(path.stem) for path in tmp_path.iterdir())
