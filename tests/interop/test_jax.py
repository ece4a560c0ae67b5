"""`to_jax`, against JAX's own derivatives of the same functions."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad
from pyad.interop.pure import PureFunction

jax = pytest.importorskip("jax")
jnp = jax.numpy

to_jax = functools.partial(pyad.to_jax, backend="interpreted")
eager_and_compiled = pytest.mark.parametrize("jit", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def evolve(u, k):
    for _ in range(3):
        u += k * np.sin(np.roll(u, 1))


def evolved(u, k):
    for _ in range(3):
        u = u + k * jnp.sin(jnp.roll(u, 1))
    return u


def total(h):
    return lambda *args: jnp.sum(h(*args) ** 2)


@eager_and_compiled
@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_value_and_gradient_of_two_uses(backend, jit):
    g = pyad.to_jax(evolve, np.zeros(3), 0.1, wrt=(0, 1), backend=backend)
    u = jnp.array([0.5, -1.0, 2.0])

    def results(h):
        loss = total(lambda u, k: h(h(u, k), 2 * k))
        value, (du, dk) = jit(jax.value_and_grad(loss, (0, 1)))(u, 0.3)
        return [*jit(h)(u, 0.3), value, *du, dk]

    assert_allclose(results(g), results(evolved))
    assert u.tolist() == [0.5, -1, 2]


@pytest.mark.parametrize(
    "transform",
    [
        lambda h: jax.vmap(h),
        lambda h: jax.vmap(jax.grad(total(h))),
        lambda h: jax.grad(total(jax.vmap(h))),
        lambda h: jax.vmap(jax.jacrev(h)),
        lambda h: jax.vmap(jax.jacrev(jax.grad(total(h)))),
        lambda h: jax.grad(total(jax.checkpoint(jax.vmap(h)))),
        lambda h: jax.grad(
            total(lambda xs: jax.lax.scan(lambda c, x: (h(c + x), c), xs[0], xs)[0])
        ),
    ],
    ids=["vmap", "vmap grad", "grad vmap", "jacrev", "second order", "checkpoint", "scan"],
)
def test_transforms(transform):
    g, batch = to_jax(evolve, np.zeros(3), 0.1, wrt=0), jnp.arange(6.0).reshape(2, 3)
    expected = jax.jit(transform(lambda u: evolved(u, 0.1)))(batch)
    assert_allclose(jax.jit(transform(g))(batch), expected)


@pytest.mark.parametrize(
    "transform",
    [
        jax.jacfwd,
        lambda h: jax.hessian(total(h)),
        lambda h: jax.jacrev(jax.jacfwd(h)),
        lambda h: jax.jacfwd(jax.jacfwd(h)),
        lambda h: jax.jacrev(jax.hessian(total(h))),
        lambda h: lambda u: jax.linearize(h, u)[1](u),
        lambda h: lambda u: jax.grad(total(lambda v: jax.jvp(h, (u,), (v,))[1]))(u),
        lambda h: lambda u: jax.jacrev(jax.vjp(h, u)[1])(u)[0],
    ],
    ids=["jacfwd", "hessian", "rev fwd", "fwd fwd", "third", "linearize", "tangent", "seed"],
)
def test_forward_mode(transform):
    g, u = to_jax(evolve, np.zeros(3), 0.1, wrt=0), jnp.array([0.5, -1.0, 2.0])
    expected = jax.jit(transform(lambda u: evolved(u, 0.1)))(u)
    assert_allclose(jax.jit(transform(g))(u), expected, atol=1e-15)


@eager_and_compiled
def test_reverse_mode_needs_no_forward_rule(jit):
    def double(x):
        return 2 * x

    @pyad.rule(double)
    def _(config, x):
        return 2 * x, lambda seed: (np.array([2 * float(s) for s in seed.tolist()]),)

    g = to_jax(lambda x: double(x), np.ones(2))
    assert jit(jax.jacrev(g))(jnp.ones(2)).tolist() == [[2, 0], [0, 2]]


def test_members_run_together_and_keep_their_own_points(monkeypatch):
    def halved(x, k):
        while x[0] > 1:
            x = x / 2
        return {"y": k * x * x, "same": x, "count": 2, "k": k}

    g = to_jax(halved, np.ones(2), 1.0, outputs="return", wrt=(0, 1))
    xs = np.arange(1.0, 41.0).reshape(2, 20)
    scale = 0.5 ** np.ceil(np.log2(xs[0]))
    runs, run = [], PureFunction.run
    monkeypatch.setattr(PureFunction, "run", lambda *a, **k: runs.append(1) or run(*a, **k))
    found, back = jax.vmap(lambda x: jax.vjp(lambda x: g(x, 3.0)["y"], x), 1)(xs)
    assert_allclose(found, 3 * (xs * scale).T ** 2)
    assert len(runs) == 1
    slopes = 6 * (xs * scale**2).T
    assert_allclose(jax.vmap(lambda back: back(jnp.ones(2))[0])(back), slopes)
    assert_allclose(jax.tree.map(lambda leaf: leaf[7], back)(jnp.ones(2))[0], slopes[7])
    ks = jnp.arange(4.0)
    found = jax.vmap(jax.vmap(g, (None, 0)), (1, None))(xs, ks)
    assert_allclose(found["k"], np.tile(ks, (20, 1)))
    assert_allclose(found["same"][:, 2], (xs * scale).T)
    assert jax.vmap(g, (0, None))(jnp.ones((0, 2)), 1.0)["y"].shape == (0, 2)


def test_members_that_need_recordings_of_their_own_or_fail():
    def f(x):
        if x[1] < 0:
            raise ArithmeticError("negative")
        return {0: np.sin, 1: np.cos}[int(x[0] > 0)](x[1])

    g, xs = (
        to_jax(f, np.ones(2), outputs="return"),
        np.stack([np.tile([1, -1], 8), range(16)], 1) / 2,
    )
    slopes = jax.vmap(jax.grad(g))(xs)[:, 1]
    assert_allclose(slopes, np.where(xs[:, 0] > 0, -np.sin(xs[:, 1]), np.cos(xs[:, 1])))
    with pytest.raises(ArithmeticError, match="negative"):
        jax.vmap(g)(np.stack([np.ones(16), 9.0 - np.arange(16)], 1))


def test_complex_values_follow_jaxs_convention():
    def f(z):
        return z * z[::-1].conj() + 1j * z**2

    z, seed = jnp.array([1 + 2j, -0.5 + 1j]), jnp.array([0.3 - 1j, 2 + 0.5j])

    def results(h):
        gradient = jax.grad(lambda z: jnp.sum(jnp.abs(h(z)) ** 2))
        forward = [jax.jvp(g, (z,), (seed,))[1] for g in (h, gradient)]
        return [jax.vjp(h, z)[1](seed)[0], gradient(z), jax.vjp(gradient, z)[1](seed)[0], *forward]

    assert_allclose(results(to_jax(f, np.ones(2, complex), outputs="return")), results(f))


@eager_and_compiled
def test_without_x64_the_function_still_works_in_float64(jit):
    jax.config.update("jax_enable_x64", False)
    g = to_jax(lambda x: ((x + 1e10) - 1e10) ** 2, np.ones(2), outputs="return")
    x = jnp.array([1.0, 2.0])
    y, slope = jit(g)(x), jit(jax.grad(lambda x: g(x).sum()))(x)
    assert (y.dtype, slope.dtype) == (np.float32, np.float32)
    assert (y.tolist(), slope.tolist()) == ([1, 4], [2, 4])


@eager_and_compiled
def test_each_use_keeps_its_other_arguments_and_none_is_frozen(jit):
    scale = np.array([2.0, 3.0])
    g = to_jax(lambda x, k: k * x * x, np.zeros(2), scale, outputs="return")
    x, at_constant = jnp.array([1.0, 2.0]), jit(lambda: g(np.ones(2)))
    _, pullback = jax.vjp(jit(g), x)
    assert at_constant().tolist() == [2, 3]
    scale[:] = 10
    assert jit(jax.grad(lambda x: g(x).sum()))(x).tolist() == [20, 40]
    assert pullback(jnp.ones(2))[0].tolist() == [4, 12]
    assert at_constant().tolist() == [10, 10]


@eager_and_compiled
def test_backward_uses_the_forwards_draws_and_repeats_no_effect(jit):
    rng, seen = np.random.default_rng(0), []

    def noisy(x):
        pyad.callback(seen.append, 1)
        return np.sum(x * rng.normal(size=2))

    g = to_jax(noisy, np.ones(2), outputs="return")
    value, slope = jit(jax.value_and_grad(lambda x: g(x) + g(x)))(jnp.ones(2))
    assert_allclose(slope, np.random.default_rng(0).normal(size=(2, 2)).sum(0))
    assert value == pytest.approx(slope.sum()) and seen == [1, 1]
    slopes = jit(jax.vmap(jax.value_and_grad(g)))(jnp.ones((3, 2)))
    assert_allclose(slopes[0], slopes[1].sum(1))
    assert len(seen) == 5


def test_forgotten_draws_raise(monkeypatch):
    monkeypatch.setattr("pyad.interop.jax_host.MOST_INPUT_BYTES", 0)
    rng = np.random.default_rng(0)
    g = to_jax(lambda x: x * rng.normal(), 1.0, outputs="return")
    pairs = [jax.vjp(g, 1.0) for _ in range(10)]
    assert pairs[-2][1](1.0)[0] == pairs[-2][0]
    with pytest.raises(pyad.UnsupportedError, match="draws"):
        pairs[0][1](1.0)


def test_structures_and_ints():
    def f(p):
        return {"loss": np.sum(p["w"] ** 2) * p["k"], "best": np.argmax(p["w"])}

    g = to_jax(f, {"w": np.ones(2), "k": 1.0}, outputs="return")
    p = {"w": jnp.array([1.0, 2.0]), "k": 3.0}
    assert jax.jit(g)(p)["best"] == 1
    slopes = jax.jit(jax.grad(lambda p: g(p)["loss"]))(p)
    assert (slopes["w"].tolist(), slopes["k"]) == ([6, 12], 5)


def test_errors_name_their_cause():
    def f(x):
        if x[0] < 0:
            raise ArithmeticError("negative")
        return x[x > 0]

    g = to_jax(f, jnp.ones(2), outputs="return")
    with pytest.raises(ArithmeticError, match="negative"):
        g(-jnp.ones(2))
    with pytest.raises(Exception, match="negative"):
        jax.jit(g)(-jnp.ones(2)).block_until_ready()
    with pytest.raises(pyad.PreparationMismatchError, match="shapes"):
        g(jnp.array([1.0, 0.0]))
    with pytest.raises(pyad.PreparationMismatchError, match="`x`.*float64.*float32"):
        g(jnp.ones(2, jnp.float32))
    assert g(jnp.ones(2)).tolist() == [1, 1]


def scanned(h):
    return lambda x: jax.lax.scan(lambda total, k: (total + h(k * x), None), 0 * x, jnp.ones(2))[0]


REPEATERS = {
    "checkpoint": jax.checkpoint,
    "nested": lambda h: jax.checkpoint(lambda x: 2 * jax.checkpoint(jax.jit(h))(x)),
    "in scan": lambda h: scanned(jax.checkpoint(h)),
    "around vmap": lambda h: jax.checkpoint(lambda x: jax.vmap(h, 1)(jnp.stack([x, 2 * x], 1))),
    "cond": lambda h: jax.checkpoint(lambda x: jax.lax.cond(x[0] > 0, h, jnp.zeros_like, x)),
}


@pytest.mark.parametrize("repeater", REPEATERS)
def test_checkpoint_repeats_no_draw_and_no_effect(repeater):
    rng, seen = np.random.default_rng(0), []

    def noisy(x):
        pyad.callback(seen.append, 1)
        return x * rng.normal(size=3)

    layer, x = to_jax(noisy, np.ones(3), outputs="return"), jnp.arange(1.0, 4.0)
    loss = REPEATERS[repeater](lambda x: layer(x) ** 2)
    value, slope = jax.jit(jax.value_and_grad(lambda x: loss(x).sum()))(x)
    assert_allclose(slope @ x, 2 * value)
    assert len(seen) == (2 if repeater in ("in scan", "around vmap") else 1)


@pytest.mark.parametrize("repeater", ["checkpoint", "in scan"])
def test_checkpoint_sees_the_context_of_its_forward_pass(repeater):
    gain, x = np.ones(3), jnp.arange(1.0, 4.0)
    layer = to_jax(lambda x: gain * x, np.ones(3), outputs="return")
    # The second use has no derivative, but the first one's needs its value.
    loss = REPEATERS[repeater](lambda x: layer(x) * layer(jnp.ones(3)))
    value, back = jax.vjp(loss, x)
    value.block_until_ready()
    gain[:] = 5
    assert_allclose(back(jnp.ones(3))[0], value / x)
