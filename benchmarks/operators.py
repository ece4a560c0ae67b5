"""Time the other operators against a gradient, and a sparse Jacobian against a pushforward."""

from harness import best_seconds, configure

SIDE, STEPS = 128, 100
SPARSE_SIDE = 224  # two fields: 100,352 unknowns


def main() -> None:
    configure()
    import numpy as np

    import pyad

    def energy(start):
        u = start.copy()
        for _ in range(STEPS):
            centre = u[1:-1, 1:-1]
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            centre += 0.1 * (around - 4 * centre) + 0.01 * centre * (1 - centre * centre)
        return np.sum(u * u)

    x, v, out = np.random.default_rng(0).random((3, SIDE, SIDE))
    gradient, hvp = pyad.prepare_gradient(energy, x), pyad.prepare_hvp(energy, x)
    pushforward = pyad.prepare_pushforward(energy, x, outputs="return")
    point = pyad.prepare_pullback_same_point(energy, x, outputs="return")
    calls = {
        "f in NumPy": lambda: energy(x),
        "prep(x)": lambda: gradient(x),
        "gradient": lambda: gradient.gradient(x, out=out),
        "same-point pullback": lambda: point.pullback(seed=1.0, out=out),
        "pushforward": lambda: pushforward.pushforward(x, tangent=v),
        "hvp": lambda: hvp.hvp(x, tangent=v, out=out),
    }
    times = {name: best_seconds(call) for name, call in calls.items()}
    print(f"{'':22}{'ms':>8}{'gradients':>11}")
    for name, time in times.items():
        print(f"{name:22}{1e3 * time:8.2f}{time / times['gradient']:11.2f}")

    def reaction_diffusion(rates, state):
        u, v = state
        rates[0] = 0.04 * (1 - u) - u * v * v
        rates[1] = u * v * v - 0.1 * v
        around = sum(np.roll(state, by, axis) for axis in (1, 2) for by in (1, -1))
        rates += 0.1 * (around - 4 * state)

    rates, state, v, out = np.random.default_rng(0).random((4, 2, SPARSE_SIDE, SPARSE_SIDE))
    pushforward = pyad.prepare_pushforward(reaction_diffusion, rates, state)
    sparse = pyad.prepare_jacobian(reaction_diffusion, rates, state, sparse=True)
    matrix = sparse.jacobian(rates, state)
    one = best_seconds(lambda: pushforward.pushforward(rates, state, tangent=v, out=out))
    whole = best_seconds(lambda: sparse.jacobian(rates, state, out=matrix))
    print(f"\nsparse Jacobian, {state.size} unknowns and {matrix.nnz} entries:")
    print(f"{1e3 * whole:.2f} ms, or {whole / one:.1f} pushforwards")


if __name__ == "__main__":
    main()
