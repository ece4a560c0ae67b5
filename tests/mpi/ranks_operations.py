"""Each of MPI's calls, against the same function under real MPI and its finite differences."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import pyad

comm = MPI.COMM_WORLD
RANK, SIZE, N = comm.rank, comm.size, 12
LEFT, RIGHT, LAST = (RANK - 1) % SIZE, (RANK + 1) % SIZE, SIZE - 1
line = comm.Create_cart([SIZE], periods=[False])
half = comm.Split(RANK % 2, -RANK)
COUNTS = np.arange(1, SIZE + 1)
STARTS = [1 + sum(range(k + 1)) for k in range(SIZE)]


def send_and_recv(y, x):
    if RANK == 0:
        comm.Send(np.sin(x), dest=LAST, tag=7)
    elif RANK == LAST:  # The ranks between have nothing to send.
        comm.Recv(y, source=0, tag=7)
    y *= x


def ring_that_counts_on_buffering(y, x):
    comm.Send([x * x, MPI.DOUBLE], RIGHT)
    comm.Recv([y, N, MPI.DOUBLE], LEFT)


def sendrecv(y, x):
    comm.Sendrecv(x[:6], RIGHT, recvbuf=y[6:], source=LEFT)
    comm.Sendrecv(y * x, comm.Get_rank(), recvbuf=y, source=comm.Get_rank())


def sendrecv_replace(y, x):
    y[:] = np.exp(x)
    comm.Sendrecv_replace(y, dest=LEFT, source=RIGHT)


def proc_null_on_a_cartesian_line(y, x):
    below, above = line.Shift(0, 1)
    y[:] = x * (1 + line.Get_coords(line.rank)[0])
    line.Sendrecv(y[-2:-1], above, 0, y[:1], below, 0)
    MPI.Request.Waitall([line.Irecv(y[-1:], above), line.Isend(y[1:2], below)])


def tags_out_of_order(y, x):
    sends = [comm.Isend(x[:4] ** k, RIGHT, tag=k) for k in (1, 2, 3)]
    comm.Recv(y[:4], LEFT, tag=3)
    first, second = comm.Irecv(y[4:8], LEFT), comm.Irecv(y[8:], LEFT)
    second.Wait()
    first.wait()
    MPI.Request.waitall(sends)


def any_source(y, x):
    if RANK:
        comm.Send(x * RANK, 0, tag=RANK)
    else:
        part = np.empty(N)
        for _ in range(SIZE - 1):
            comm.Recv(part)
            y += part * x


def shorter_message(y, x):
    y[:] = x
    comm.Sendrecv([x * x, (3, 2), "d"], RIGHT, recvbuf=y, source=LEFT)


def inactive_on_one_rank(y, x):
    comm.Sendrecv(np.ones(N) if RANK == 0 else x * x, RIGHT, recvbuf=y, source=LEFT)
    unused = np.empty(N)
    comm.Sendrecv(x * y, LEFT, recvbuf=unused, source=RIGHT)
    if RANK == 0:
        y *= unused


def other_dtypes(y, x):
    z, order = np.empty(N, complex), np.empty(N, np.int32)
    comm.Sendrecv([np.exp(1j * x), MPI.DOUBLE], RIGHT, recvbuf=[z, MPI.DOUBLE], source=LEFT)
    comm.Sendrecv(np.argsort(x).astype(np.int32), LEFT, recvbuf=[order, MPI.INT], source=RIGHT)
    comm.Allreduce(MPI.IN_PLACE, z)
    y[:] = (z * z).imag[order]


def fortran_order(y, x):
    comm.Sendrecv(x.reshape(3, 4).T, RIGHT, recvbuf=y.reshape(2, 6), source=LEFT)
    y *= x


def bcast(y, x):
    y[:] = x * x
    comm.Bcast(y[2:], root=LAST)
    comm.Barrier()
    y *= x


def reduce(y, x):
    comm.Reduce(x * x, y if RANK == 1 else None, root=1)
    y *= x
    comm.Reduce(MPI.IN_PLACE if RANK == 0 else y[:6], y[:6], op=MPI.MAX)


def allreduce(y, x):
    for k, op in enumerate([MPI.SUM, MPI.PROD, MPI.MAX, MPI.MIN]):
        comm.Allreduce(x[3 * k : 3 * k + 3], y[3 * k : 3 * k + 3], op=op)
    y *= x


def allreduce_of_ints_and_bools(y, x):
    count, both = np.array([np.sum(x > 0)]), x > -1
    comm.Allreduce(MPI.IN_PLACE, count)
    comm.Allreduce(MPI.IN_PLACE, both, op=MPI.LAND)
    y[:] = x * count * both * comm.allreduce(RANK, op=MPI.MAX) * comm.allreduce(True)


def scalar_allreduce(y, x):
    y[:] = x / np.sqrt(comm.allreduce(x @ x)) + comm.allreduce(float(x[0]), op=MPI.MIN)
    y[:3] += comm.allreduce(x[:3])
    if (total := comm.reduce(x[1], root=LAST)) is not None:
        y *= total


def scalar_allreduce_of_an_empty_sum(y, x):
    y[:] = x * comm.allreduce(sum(x[k] ** 2 for k in range(RANK % 2)))


def scatter_and_gather(y, x):
    part = np.empty(N // SIZE)
    comm.Scatter(x if RANK == 0 else None, part)
    comm.Gather(part * x[: len(part)], y.reshape(SIZE, -1) if RANK == LAST else None, root=LAST)


def scatter_and_gather_in_place(y, x):
    y[:] = x
    part = y[: N // SIZE]
    comm.Scatter(y, MPI.IN_PLACE if RANK == 0 else part)
    part *= x[-1]
    comm.Gather(MPI.IN_PLACE if RANK == 0 else part, y)


def allgather(y, x):
    comm.Allgather(x[: N // SIZE] ** 2, y)
    y *= x
    comm.Allgather(MPI.IN_PLACE, [y, 2, MPI.DOUBLE])


def alltoall(y, x):
    comm.Alltoall(x * x, y)
    y *= x
    comm.Alltoall(MPI.IN_PLACE, y)


def varying_counts(y, x):
    part, z = np.empty(RANK + 1), x.copy()
    comm.Scatterv([x, COUNTS, STARTS, MPI.DOUBLE], part, root=1)
    comm.Gatherv(part * x[0], [z, COUNTS], root=0)
    comm.Allgatherv(z[-4:][: RANK + 1] * z[0], [y, (COUNTS, STARTS)])
    comm.Alltoallv([y * x, 2], [y, 2, 3, MPI.DOUBLE])


def two_communicators(y, x):
    half.Allreduce(x * x, y)
    y *= x
    half.Bcast(y[:4])
    comm.Sendrecv_replace(y, RIGHT, source=LEFT)


def a_communicator_made_inside(y, x):
    own = comm.Split(RANK // 2)
    own.Allreduce(x * x, y)
    own.Free()


def python_objects(y, x):
    settings = comm.bcast({"power": 2} if RANK == 0 else None)
    scale = (
        sum(comm.allgather(RANK)) + comm.scatter(comm.gather(RANK)) + comm.alltoall([1] * SIZE)[0]
    )
    scale += comm.sendrecv(RANK, RIGHT, source=LEFT) + len(comm.allreduce([RANK]))
    requests = [comm.irecv(source=LEFT), comm.isend(RANK + 0.5, RIGHT)]
    scale += MPI.Request.waitall(requests)[0] + comm.scan(RANK) + (comm.exscan(2) or 0)
    comm.barrier()
    comm.Sendrecv(scale * x ** settings["power"], RIGHT, recvbuf=y, source=LEFT)


def loop_with_new_requests(y, x):
    y[:], halo = x, np.empty((2, 1))
    for step in range(40):
        requests = [comm.Irecv(halo[0], LEFT, step), comm.Irecv(halo[1], RIGHT, step + 100)]
        requests.append(comm.Isend(y[-1:], RIGHT, step))
        requests += [comm.Isend(y[:1], LEFT, step + 100)]
        MPI.Request.Waitall(requests)
        y[:] = np.sin(np.convolve(np.concatenate([halo[0], y, halo[1]]), [0.4, 0.4, 0.4], "valid"))


def loop_with_kept_requests(y, x):
    y[:], halo, pair, more = x, np.empty((2, N)), [MPI.REQUEST_NULL, None], []
    for _ in range(40):
        pair[0], pair[1] = comm.Irecv(halo[0], LEFT, 0), comm.Isend(y, RIGHT, 0)
        more.append(comm.Irecv(halo[1], RIGHT, 1))
        more.append(comm.Isend(y, LEFT, 1))
        for request in pair:
            request.Wait()
        MPI.Request.Waitall(more)
        more.clear()
        y[:] = np.sin(y + 0.1 * (halo[0] - halo[1]))


def loop_until_all_ranks_converge(y, x):
    change = 1.0
    while change > 1e-3:
        new = 0.5 * np.cos(y) + x / np.sqrt(comm.allreduce(x @ x + y @ y))
        change = comm.allreduce(np.max(np.abs(new - y)), op=MPI.MAX)
        y[:] = new


class Domain:
    def __init__(self):
        self.comm, self.left, self.right, self.requests = comm, LEFT, RIGHT, []

    def loop_in_a_class(self, y, x):
        y[:], halo = x, np.empty(N)
        for step in range(40):
            self.requests = [self.comm.Isend(y, self.right), self.comm.Irecv(halo, self.left)]
            MPI.Request.Waitall(self.requests)
            y[:] = np.sin(y + 0.1 * halo)
            if step % 10 == 0:
                y /= self.comm.allreduce(np.sum(y * y)) ** 0.1


CASES = [
    send_and_recv, ring_that_counts_on_buffering, sendrecv, sendrecv_replace,
    proc_null_on_a_cartesian_line, tags_out_of_order, any_source, shorter_message,
    inactive_on_one_rank, other_dtypes, fortran_order, bcast, reduce, allreduce,
    allreduce_of_ints_and_bools, scalar_allreduce, scalar_allreduce_of_an_empty_sum,
    scatter_and_gather, scatter_and_gather_in_place, allgather, alltoall, varying_counts,
    two_communicators, a_communicator_made_inside, python_objects,
    loop_with_new_requests, loop_with_kept_requests, loop_until_all_ranks_converge,
    Domain().loop_in_a_class,
]  # fmt: skip


def plain(f, x):
    f(y := np.zeros(N), x)
    comm.Barrier()  # or a wildcard receive might take a message of the next run
    return y


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
@pytest.mark.parametrize("f", CASES, ids=lambda f: f.__name__)
def test_value_and_both_modes(f, backend):
    x, v, *seeds = np.random.default_rng(RANK).normal(size=(4, N))
    expected = plain(f, x)
    slope = (plain(f, x + 1e-6 * v) - plain(f, x - 1e-6 * v)) / 2e-6

    forward = pyad.prepare_pushforward(f, np.zeros(N), x, backend=backend)
    y, tangent = forward.value_and_pushforward(np.zeros(N), x, tangent=v)
    assert_allclose(y, expected, rtol=1e-11, atol=1e-13)
    assert_allclose(tangent, slope, rtol=1e-6, atol=1e-7)

    comm.Barrier()
    reverse = pyad.prepare_pullback(f, np.zeros(N), x, backend=backend)
    y, cotangents = reverse.value_and_pullback(np.zeros(N), x, seeds=seeds)
    assert_allclose(y, expected, rtol=1e-11, atol=1e-13)
    for seed, cotangent in zip(seeds, cotangents):
        assert_allclose(comm.allreduce(cotangent @ v), comm.allreduce(seed @ tangent), rtol=1e-10)
    if f.__name__.startswith("loop"):
        assert "Unrolled loops: none" in reverse.explain() or "a list, not" in reverse.explain()
        assert backend == "dynamic" or reverse.stats.recordings == 1


def test_ranks_that_tie_for_the_maximum_share_equally():
    gradient = pyad.gradient(lambda x: comm.allreduce(x[0], op=MPI.MAX), np.ones(1))
    assert_allclose(gradient, [1 / SIZE])


def test_a_received_object_costs_a_recording_only_when_it_changes():
    def f(x, power):
        return np.sum(x ** comm.bcast({"power": power})["power"])

    x = np.full(2, 2.0)
    prep = pyad.prepare_gradient(f, x, 2, backend="interpreted")
    for power, recordings in (2, 1), (2, 1), (3, 2), (2, 2):
        assert_array_equal(prep.gradient(x, power if RANK == 0 else 0), power * x ** (power - 1))
        assert prep.stats.recordings == recordings


def test_float32():
    def f(y, x):
        comm.Allreduce([x * x, MPI.FLOAT], y)

    x = np.full(3, RANK, np.float32)
    y, dx = pyad.value_and_pullback(f, np.empty_like(x), x, seed=np.ones_like(x))
    assert_array_equal(y, sum(k * k for k in range(SIZE)))
    assert_array_equal(dx, 2 * SIZE * x, strict=True)


def test_large_messages():
    def f(x):
        y = np.empty_like(x)
        comm.Send(x * x, RIGHT)
        comm.Recv(y, LEFT)
        return np.sum(y * x)

    gradient = pyad.gradient(f, np.full(200_000, RANK + 1.0))
    assert_array_equal(gradient, (LEFT + 1) ** 2 + 2 * (RANK + 1) * (RIGHT + 1))


def test_a_prep_runs_the_function_alone():
    x = np.random.default_rng(RANK).normal(size=N)
    pyad.preallocate(allgather, np.zeros(N), x)(y := np.zeros(N), x)
    assert_allclose(y, plain(allgather, x))


def test_pullbacks_at_one_point():
    x = np.full(N, RANK + 1.0)
    prep = pyad.prepare_pullback_same_point(ring_that_counts_on_buffering, np.zeros(N), x)
    for scale in (1.0, 3.0):
        assert_array_equal(prep.pullback(seed=np.full(N, scale * RANK)), 2 * x * scale * RIGHT)


def test_a_new_neighbour_or_communicator_is_noticed():
    def f(x, comm, dest, source):
        y = np.empty(1)
        comm.Sendrecv(x, dest, recvbuf=y, source=source)
        return y[0] * MPI.COMM_WORLD.rank

    x = np.ones(1)
    prep = pyad.prepare_gradient(f, x, comm, RIGHT, LEFT)
    assert prep.stats.recordings == 1
    assert prep.gradient(x, comm, RIGHT, LEFT) == RIGHT
    assert prep.gradient(x, comm, RANK, RANK) == RANK
    assert prep.gradient(x, MPI.COMM_SELF, 0, 0) == RANK
