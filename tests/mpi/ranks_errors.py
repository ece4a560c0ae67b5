"""One rank records again, or fails, while the others carry on."""

import time

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import pyad

comm = MPI.COMM_WORLD
RANK, SIZE = comm.rank, comm.size
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
ODD_ONE = RANK == 1
X = np.linspace(0.1, 0.5, 4) + 0.1 * RANK


def mix(u, steps):
    halo = np.empty_like(u)
    for _ in range(steps):
        comm.Sendrecv(u, RIGHT, recvbuf=halo, source=LEFT)
        u = np.sin(u + 0.1 * halo)
    return u


def smooth(x):
    return comm.allreduce(np.sum(mix(x, 5)))


def slope_of(f, x, v, *args):
    return (f(x + 1e-6 * v, *args) - f(x - 1e-6 * v, *args)) / 2e-6


def check_gradient(gradient, f, x, *args):
    v = np.random.default_rng(RANK).normal(size=x.shape)
    assert_allclose(comm.allreduce(gradient @ v), slope_of(f, x, v, *args), rtol=1e-6)


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    """No stray message reaches the user's wildcard receive, and the next call is right."""
    yield
    comm.Barrier()
    assert comm.sendrecv("mine", RIGHT) == "mine"
    comm.Barrier()
    check_gradient(pyad.gradient(smooth, X), smooth, X)


def fails(error, match):
    """The odd rank gets `error`, and the others are told of it."""
    if ODD_ONE:
        return pytest.raises(error, match=match)
    return pytest.raises(pyad.CommunicationError, match=f"Rank 1 raised {error.__name__}.*{match}")


# Recording again


LOG = []


def switching(x, choice):
    u = mix(x, 5)
    u = {0: np.cos, 1: np.tanh}[int(choice[0] + 0 * u[0])](u)  # a guard, after some messages
    pyad.callback(LOG.append, "once")
    u = mix(u, 5)
    return comm.allreduce(np.sum(u)) * {True: 2, False: 3}[bool(u[0] > -9)]


@pytest.mark.parametrize("backend", ["compiled", "interpreted"])
def test_one_rank_records_again_in_mid_call(backend):
    reverse = pyad.prepare_gradient(switching, X, np.zeros(1), backend=backend)
    forward = pyad.prepare_pushforward(switching, X, np.zeros(1), outputs="return", backend=backend)
    for choice in (np.zeros(1), np.full(1, float(ODD_ONE)), np.zeros(1)):
        LOG.clear()
        gradient = reverse.gradient(X, choice)
        tangent = forward.pushforward(X, choice, tangent=X)
        assert LOG == ["once", "once"]
        check_gradient(gradient, switching, X, choice)
        assert_allclose(tangent, comm.allreduce(gradient @ X))
    assert reverse.stats.recordings == forward.stats.recordings == 1 + ODD_ONE


def test_ranks_need_not_prepare_alike():
    if ODD_ONE:
        pyad.prepare_gradient(smooth, X).explain()
        gradient = pyad.prepare_gradient(smooth, X, backend="dynamic").gradient(X)
    else:
        gradient = pyad.gradient(smooth, X)
    check_gradient(gradient, smooth, X)


def test_one_ranks_tape_outgrows_its_limit():
    def f(x, steps):
        u, halo = x.copy(), np.empty(1)
        for _ in range(steps[0]):
            comm.Sendrecv(u[:1], RIGHT, recvbuf=halo, source=LEFT)
            u[:] = u + 0.001 * np.sin(u + halo)
        return comm.allreduce(np.sum(u))

    x, steps = np.linspace(0, 1, 1000) + RANK, np.array([400])
    prep = pyad.prepare_gradient(f, x, steps, memory_limit="1 MiB" if ODD_ONE else None)
    gradient = prep.gradient(x, steps)
    assert ("Checkpoints: none" not in prep.explain()) == ODD_ONE
    check_gradient(gradient, f, x, steps)


# Errors


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("before", [0, 3, 6], ids=["first", "midway", "last"])
def test_an_error_in_the_forward_sweep(backend, before):
    def f(y, x, index):
        u = mix(x, before)
        u = u * u[index[0]]
        y[:] = mix(u, 6 - before)

    y, good = np.zeros(4), np.array([0])
    prep = pyad.prepare_pullback(f, y, X, good, backend=backend)
    expected = prep.pullback(y.copy(), X, good, seed=X)
    with fails(IndexError, "index 9 is out of bounds"):
        prep.pullback(y, X, good + 9 * ODD_ONE, seed=X)
    assert_array_equal(y, 0)
    assert_array_equal(prep.pullback(y, X, good, seed=X), expected)


@pytest.mark.parametrize("prepares", [True, False])
def test_an_error_before_any_use_of_mpi(prepares):
    def f(x):
        if ODD_ONE:
            raise ValueError("bad mesh")
        return smooth(x)

    with fails(ValueError, "bad mesh"):
        pyad.prepare_gradient(f, X).gradient(X) if prepares else pyad.gradient(f, X)


def test_all_ranks_prepare_again_after_one_has_failed():
    if ODD_ONE:
        with pytest.raises(pyad.MemoryLimitError):
            pyad.prepare_gradient(smooth, X, memory_limit=10)
    else:
        pyad.prepare_gradient(smooth, X)
    comm.Barrier()
    check_gradient(pyad.prepare_gradient(smooth, X).gradient(X), smooth, X)


def test_wrong_arguments_on_one_rank():
    prep = pyad.prepare_gradient(smooth, X, backend="interpreted")
    with fails(pyad.PreparationMismatchError, "differ from the prepared"):
        prep.gradient(X[: 4 - ODD_ONE])
    check_gradient(prep.gradient(X), smooth, X)


def identity(x):
    return x.copy()


@pyad.rule(identity)
def identity_rule(config, x):
    def pullback(dy):
        if ODD_ONE:
            raise ZeroDivisionError("in the pullback")
        return (dy,)

    return x.copy(), pullback


@pytest.mark.parametrize("before", [0, 3], ids=["last", "midway"])
def test_an_error_in_the_reverse_sweep(before):
    with fails(ZeroDivisionError, "in the pullback"):
        pyad.gradient(lambda x: smooth(identity(mix(x, before))), X)


def test_an_interrupt():
    def interrupt():
        if ODD_ONE:
            raise KeyboardInterrupt("by hand")

    def f(x):
        u = mix(x, 3)
        pyad.callback(interrupt)
        return smooth(u)

    with fails(KeyboardInterrupt, "by hand"):
        pyad.gradient(f, X)


def test_failures_on_random_ranks_at_random_moments():
    countdown = [0]

    def tick():
        countdown[0] -= 1
        if countdown[0] == 0:
            raise OSError("disk full")
        time.sleep(delays.choice([0, 0, 0.002]))

    def f(x):
        for _ in range(3):
            pyad.callback(tick)
            x = mix(x, 1)
            pyad.callback(tick)
            x = x * comm.allreduce(x[0])
        pyad.callback(tick)
        return np.sum(x)

    plans, delays = np.random.default_rng(0), np.random.default_rng(RANK)
    prep = pyad.prepare_gradient(f, X, backend="interpreted")
    expected = prep.gradient(X)
    for _ in range(40):
        moments = plans.integers(1, 8, SIZE) * (plans.random(SIZE) < 0.3)
        countdown[0] = moments[RANK]
        if moments.any():
            with pytest.raises((OSError, pyad.CommunicationError), match="disk full"):
                prep.gradient(X)
        else:
            assert_array_equal(prep.gradient(X), expected)


def too_long(x):
    comm.Sendrecv(x, RIGHT, recvbuf=np.empty(4 - ODD_ONE), source=LEFT)


def of_another_type(x):
    comm.Sendrecv(x, RIGHT, recvbuf=np.empty(4, np.int64 if ODD_ONE else float), source=LEFT)


def never_waited_for(x):
    request = comm.Irecv(np.empty(4, int), LEFT)
    comm.Send(np.arange(4), RIGHT)
    if not ODD_ONE:
        request.Wait()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (too_long, "sent 4 float64 values, where there is room for 3"),
        (of_another_type, "room for 4 int64"),
        (never_waited_for, "not waited for"),
    ],
)
def test_messages_that_do_not_match(mistake, message):
    def f(x):
        mistake(x)
        return np.sum(x)

    with pytest.raises(pyad.CommunicationError, match=message):
        pyad.gradient(f, X)


def test_ranks_that_call_different_operators():
    prep = pyad.prepare_gradient(smooth, X, backend="interpreted")
    with pytest.raises(pyad.CommunicationError, match="same operator"):
        prep(X) if ODD_ONE else prep.gradient(X)


column = MPI.DOUBLE.Create_vector(2, 1, 2).Commit()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: comm.Scan(x, np.empty(4)), "`Scan`"),
        (lambda x: comm.Iallreduce(x, np.empty(4)), "`Iallreduce`"),
        (lambda x: comm.Send_init(x, RIGHT), "`Send_init`"),
        (lambda x: comm.Irecv(x, LEFT).Test(), "`Test`"),
        (lambda x: MPI.Request.Waitany([comm.Irecv(x, LEFT)]), "`Waitany`"),
        (lambda x: comm.bcast({"x": x}), "pickles"),
        (lambda x: comm.allgather(x[0]), "pickles"),
        (lambda x: comm.Send([x, 1, column], RIGHT), "derived datatype"),
        (lambda x: comm.Send([x, MPI.FLOAT], RIGHT), "datatype of float32"),
        (lambda x: comm.Recv(x, LEFT, status=STATUS), "Status"),
        (lambda x: comm.Allreduce(x, np.empty(4), op=MPI.MAXLOC), "this operation"),
        (lambda x: pyad.gradient(smooth, x), "nested derivative"),
    ],
)
def test_refusals_name_the_call_and_the_line(call, message):
    def f(x):
        call(x)
        return np.sum(x)

    with pytest.raises(pyad.UnsupportedError, match=f"(?s){message}.*ranks_errors.py"):
        pyad.prepare_gradient(f, X)


STATUS = MPI.Status()


def test_a_jacobian_is_refused():
    with pytest.raises(pyad.UnsupportedError, match="Jacobian"):
        pyad.jacobian(lambda x: mix(x, 1), X, outputs="return")


def test_refusals_in_a_row_leave_no_notes_behind():
    for _ in range(20):
        with pytest.raises(pyad.UnsupportedError):
            pyad.to_rrule_source(smooth, X)
        with pytest.raises(pyad.MemoryLimitError):
            pyad.prepare_gradient(smooth, X, memory_limit=10, backend="interpreted")
        comm.Barrier()


def test_mpi4pys_own_errors_arrive():
    with pytest.raises(ValueError, match="not contiguous"):
        pyad.gradient(lambda x: comm.Send(x[::2], RIGHT) or x[0], X)
    with pytest.raises(MPI.Exception, match="(?i)rank"):
        pyad.gradient(lambda x: comm.Send(x, SIZE) or x[0], X)
