"""`to_torch`, against PyTorch's own checks and its own derivatives of the same functions."""

import functools
import gc
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyad
from pyad.interop.pure import PureFunction

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

to_torch = functools.partial(pyad.to_torch, backend="interpreted")


def tensor(*values):
    return torch.tensor(np.array(values), requires_grad=True)


def diffuse(y, x, nu):
    y[:] = x
    for _ in range(5):
        y[1:-1] += nu * np.sin(y[2:] - 2 * y[1:-1] + y[:-2])


def cube(y, x):
    y[:] = x**3


@pytest.mark.parametrize("backend", ["compiled", "interpreted", "dynamic"])
def test_gradcheck_in_both_modes_and_to_second_order(backend):
    y = np.zeros(4)
    g = pyad.to_torch(diffuse, y, np.zeros(4), 0.1, wrt=(1, 2), backend=backend)
    x, nu = tensor(0.3, -1.0, 0.5, 2.0), tensor(0.2)[0]
    expected = np.empty(4)
    diffuse(expected, x.detach().numpy(), 0.2)
    assert_allclose(g(x, nu).detach(), expected)
    assert torch.autograd.gradcheck(g, (x, nu), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(g, (x, nu), check_fwd_over_rev=True)
    assert not y.any()


def test_complex_values_follow_pytorchs_convention():
    g = to_torch(lambda z: (z * z[::-1], np.sum(np.abs(z))), np.ones(2, complex), outputs="return")
    z = tensor(1 + 2j, -0.5 + 1j)
    assert torch.autograd.gradcheck(g, z, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(g, z, check_fwd_over_rev=True)
    assert torch.autograd.gradcheck(lambda z: g(z.conj()), z)


def test_third_derivative():
    x = tensor(1.0, 2.0)
    y = to_torch(cube, np.zeros(2), np.zeros(2))(x)
    for expected in ([3, 12], [6, 12], [6, 6]):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert y.tolist() == expected


def test_function_transforms():
    g, func = to_torch(cube, np.zeros(2), np.zeros(2)), torch.func
    batch = torch.tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], dtype=torch.float64)

    def total(h):
        return lambda x: h(x).prod()

    for transform in (
        lambda h: func.vmap(h),
        lambda h: func.vmap(func.grad(total(h))),
        lambda h: func.vmap(func.jacrev(h)),
        lambda h: func.vmap(func.jacfwd(h)),
        lambda h: func.vmap(func.hessian(total(h))),
        lambda h: func.grad(total(func.vmap(h))),
    ):
        assert_allclose(transform(g)(batch), transform(lambda x: x**3)(batch))


def test_members_run_together(monkeypatch):
    def halved(x):
        while x[0] > 1:
            x = x / 2
        return np.sum(x * x)

    g, xs = (
        to_torch(halved, np.ones(2)),
        torch.arange(1.0, 41.0, dtype=torch.float64).reshape(2, 20),
    )
    scale = 0.5 ** xs[0].log2().ceil()
    runs, run = [], PureFunction.run
    monkeypatch.setattr(PureFunction, "run", lambda *a, **k: runs.append(1) or run(*a, **k))
    slopes, values = torch.func.vmap(torch.func.grad_and_value(g), 1)(xs)
    assert_allclose(values, ((xs * scale) ** 2).sum(0))
    assert_allclose(slopes, (2 * xs * scale**2).T)
    assert len(runs) == 1


def test_each_use_keeps_its_own_point_and_its_own_other_arguments():
    scale = np.array([2.0, 3.0])
    g = to_torch(lambda x, k: k * x * x, np.zeros(2), scale, outputs="return")
    x = tensor(1.0, 2.0)
    first = g(x)
    scale[:] = 10
    second = g(first)
    scale[:] = np.nan
    for _ in range(2):
        (gradient,) = torch.autograd.grad(second.sum(), x, retain_graph=True)
        assert gradient.tolist() == [160, 2880]  # of 10 k**2 x**4


def test_uses_that_take_different_paths():
    def f(x):
        return x * x if x[0] > 0 else {"y": -x}["y"][: 1 + int(x[1] > 0)]

    g = to_torch(f, np.ones(2), outputs="return")
    a, b = tensor(3.0, 1.0), tensor(-1.0, -1.0)
    (g(a).sum() + g(b).sum()).backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([6, 2], [-1, 0])


def test_backward_uses_the_forwards_draws_and_repeats_no_effect():
    rng, seen = np.random.default_rng(0), []

    def noisy(x):
        pyad.callback(seen.append, 1)
        return x * x * rng.normal(size=2)

    g, x = to_torch(noisy, np.ones(2), outputs="return"), tensor(1.0, 1.0)
    assert not seen
    first, second = g(x), g(x)
    assert_allclose(
        torch.stack([first, second]).detach(), np.random.default_rng(0).normal(size=(2, 2))
    )
    for y in (first, second):
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert_allclose(slope.detach(), 2 * y.detach())
        assert_allclose(torch.autograd.grad(slope.sum(), x)[0], 2 * y.detach())
    assert seen == [1, 1]


def test_function_that_writes_its_inputs_is_pure_whatever_they_share():
    def step(u, v):
        u *= v
        v += u

    g = to_torch(step, np.ones(2), np.ones(2), outputs=(0, 1), wrt=(0, 1))
    x, one = tensor(2.0, 3.0), tensor(2.0)
    u, v = g(x, x)
    assert (u.tolist(), v.tolist(), x.tolist()) == ([4, 9], [6, 12], [2, 3])
    assert torch.autograd.grad(v.sum(), x)[0].tolist() == [5, 7]
    assert torch.autograd.grad(g(one.expand(2), x)[0].sum(), one)[0].tolist() == [5]


def test_structures_ints_and_float32():
    def f(p):
        return {"loss": np.sum(p.w**2) * p.k, "best": np.argmax(p.w), "note": "text"}

    g = to_torch(f, SimpleNamespace(w=np.ones(2, np.float32), k=1.0, n=3), outputs="return")
    w, k = torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor(3.0, requires_grad=True)
    found = g(SimpleNamespace(w=w, k=k))
    assert (found["best"].item(), found["note"]) == (1, "text")
    found["loss"].backward()
    assert (w.grad.tolist(), k.grad.item()) == ([6, 12], 5)


def test_params_are_arguments():
    w = np.array([1.0, 2.0])
    g = to_torch(lambda: w**3, outputs="return", wrt=pyad.Params([w]))
    assert torch.autograd.gradcheck(g, tensor(3.0, 4.0))
    assert g(tensor(3.0, 4.0)).tolist() == [27, 64] and w.tolist() == [1, 2]


def test_trains_between_layers():
    torch.manual_seed(0)
    layer = torch.nn.Linear(3, 4, dtype=torch.float64)
    g = to_torch(diffuse, torch.zeros(4, dtype=torch.float64), layer.bias, 0.1)
    optimiser, t = torch.optim.SGD(layer.parameters(), 0.1), tensor(1.0, 0.5, -1.0)
    for _ in range(100):
        optimiser.zero_grad()
        (loss := (g(layer(t)) - 1).square().sum()).backward()
        optimiser.step()
    assert loss < 1e-4


def test_inputs_are_not_copied_and_a_dropped_graph_is_freed():
    x = torch.ones(10**6, dtype=torch.float64, requires_grad=True)
    g = to_torch(lambda x: np.sum(x * x), x, outputs="return")
    tracemalloc.start()
    try:
        y = g(x)
        forward = tracemalloc.get_traced_memory()[1]
        y.backward()
        both = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert forward < x.nbytes / 4 and both < 1.25 * x.nbytes
    use = weakref.ref(y.grad_fn.use)
    del y
    gc.collect()
    assert use() is None


def test_tensor_changed_before_backward_is_noticed():
    x = tensor(1.0, 2.0) * 1
    y = to_torch(cube, np.zeros(2), np.zeros(2))(x)
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_errors_name_their_cause():
    def checked(y, x):
        if x[0] < 0:
            raise ArithmeticError("negative")
        y[:] = x

    g = to_torch(checked, np.zeros(2), np.ones(2))
    with pytest.raises(ArithmeticError, match="negative"):
        g(tensor(-1.0, 0.0))
    with pytest.raises(pyad.PreparationMismatchError, match="`x`.*float64.*float32"):
        g(torch.ones(2))
    with pytest.raises(pyad.PreparationMismatchError, match=r"\(2,\).*\(3,\)"):
        g(tensor(1.0, 2.0, 3.0))
    with pytest.raises(TypeError, match=r"one argument for each entry of `wrt` \(x\)"):
        g(tensor(1.0, 2.0), tensor(1.0, 2.0))
    with pytest.raises(pyad.UnsupportedError, match="meta"):
        g(torch.ones(2, device="meta"))


def test_second_derivative_through_a_rule_is_refused():
    def opaque(a):
        return a * a

    pyad.rule(opaque)(lambda config, a: (a * a, lambda d: (2 * a * d,)))
    x = tensor(1.0, 2.0)
    y = to_torch(lambda x: opaque(x), np.ones(2), outputs="return")(x)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert slope.tolist() == [2, 4]
    with pytest.raises(pyad.UnsupportedError, match="opaque"):
        slope.sum().backward()


def test_tensor_that_would_miss_a_write_to_its_array_is_refused():
    def f(x):
        buffer = np.ones(2)
        tensor = torch.from_numpy(buffer)
        buffer[:] = x
        return tensor.sum().item() * x[0]

    with pytest.raises(pyad.UnsupportedError, match="Tensor whose array"):
        pyad.gradient(f, np.zeros(2))


def wave(x):
    return np.sin(x) * x[::-1]


def in_torch(x):
    return torch.sin(x) * x.flip(0)


def summed_back(loss):
    x = tensor(1.0, 2.0)
    loss(x).sum().backward()
    return x.grad


POINT, DIRECTION = tensor(1.0, 2.0).detach(), tensor(0.25, -7.0).detach()


@pytest.mark.parametrize("modes", ["fff", "ffr", "frf", "rff", "rfr"])
def test_nested_transforms_of_the_third_order(modes):
    def third(h):
        def g(x):
            return h(x * x) ** 2

        for mode in modes:
            g = (torch.func.jacfwd if mode == "f" else torch.func.jacrev)(g)
        return g(POINT)

    assert_allclose(third(to_torch(wave, np.ones(2), outputs="return")), third(in_torch))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "transform",
    [
        lambda h: torch.func.linearize(h, POINT)[1](DIRECTION),
        lambda h: torch.func.linearize(torch.func.grad(lambda x: h(x).sum()), POINT)[1](DIRECTION),
        lambda h: make_fx(lambda x: h(x))(POINT)(DIRECTION),
        lambda h: summed_back(torch.compile(lambda x: h(2 * x) ** 2, backend="eager")),
        lambda h: summed_back(lambda x: checkpoint(lambda x: h(x) ** 2, x, use_reentrant=True)),
        lambda h: summed_back(lambda x: checkpoint(lambda x: h(x) ** 2, x, use_reentrant=False)),
        lambda h: summed_back(lambda x: h(x).mul_(3)),
    ],
    ids=["linearize", "second", "make_fx", "compile", "reentrant", "checkpoint", "in place"],
)
def test_tracing_compiling_and_repeating(transform):
    found = transform(to_torch(wave, np.ones(2), outputs="return"))
    assert_allclose(found.detach(), transform(in_torch).detach())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize("repeater", ["reentrant", "checkpoint", "linearize"])
def test_a_repeat_that_differs_is_refused(repeater, draws):
    rng, gain = np.random.default_rng(0), np.ones(2)
    layer = to_torch(lambda x: x * (rng.normal() if draws else gain), np.ones(2), outputs="return")
    if repeater == "linearize":
        finish = functools.partial(torch.func.linearize(layer, POINT)[1], DIRECTION)
    else:
        y = checkpoint(
            lambda x: layer(x) ** 2, tensor(1.0, 2.0), use_reentrant=repeater == "reentrant"
        )
        finish = y.sum().backward
    gain[:] = 5
    with pytest.raises(pyad.UnsupportedError, match="gave other outputs"):
        finish()


def test_outputs_share_no_memory():
    def last_and_best(x):
        y = x * x
        return y, y

    x = tensor(1.0, 2.0)
    last, best = to_torch(last_and_best, np.ones(2), outputs="return")(x)
    last.mul_(3)
    best.sum().backward()
    assert (best.tolist(), x.grad.tolist()) == ([1, 4], [2, 4])
