"""A program to differentiate, and an oracle for it that needs nothing but NumPy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

Selector = int | str | tuple[int | str, ...]


@dataclass(frozen=True)
class Case:
    """`f`, a maker of its arguments, and what to differentiate (as for `prepare_pullback`).

    `make_args` gives fresh arguments: equal for equal generators, and the same shapes with
    other values for other generators. `f` gives equal results for equal arguments.
    """

    f: Callable[..., Any]
    make_args: Callable[[np.random.Generator], tuple[Any, ...]]
    outputs: Selector = 0
    wrt: Selector = 1
    step: float = 1e-5
    rtol: float = 1e-6

    def args(self, draw: int) -> list[Any]:
        return list(self.make_args(np.random.default_rng(draw)))

    def positions(self, selector: Selector) -> list[int | str]:
        names = list(inspect.signature(self.f).parameters)
        chosen = selector if isinstance(selector, tuple) else (selector,)
        return [names.index(s) if isinstance(s, str) and s != "return" else s for s in chosen]

    def select(self, selector: Selector, args: list[Any], returned: Any = None) -> Any:
        picked = [returned if p == "return" else args[p] for p in self.positions(selector)]
        return tuple(picked) if isinstance(selector, tuple) else picked[0]

    def run(self, args: list[Any]) -> Any:
        """Run `f` on plain NumPy, and return its outputs."""
        return self.select(self.outputs, args, self.f(*args))

    def directional_derivative(self, draw: int, direction: Any, seed: Any) -> float:
        """<seed, J direction>, by fourth-order central differences."""

        def at(t: float) -> float:
            args = self.args(draw)
            parts = direction if isinstance(self.wrt, tuple) else (direction,)
            for position, part in zip(self.positions(self.wrt), parts, strict=True):
                args[position] = _shifted(args[position], part, t)
            return inner(seed, self.run(args))

        h = self.step
        return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def is_active(value: Any) -> bool:
    is_numeric = isinstance(value, (float, complex, np.ndarray, np.generic))
    return is_numeric and np.asarray(value).dtype.kind in "fc"


def fields(value: Any) -> dict[Any, Any]:
    """The members of a container; nothing for a leaf."""
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if callable(value) or isinstance(value, np.ndarray):
        return {}
    return getattr(value, "__dict__", {})


def leaves(primal: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of floating-point leaves of `primal` and the matching parts of `other`."""
    if is_active(primal):
        yield primal, other
    for key, member in fields(primal).items():
        if any(leaves(member, member)):
            yield from leaves(member, fields(other)[key])


def inner(a: Any, b: Any) -> float:
    return sum(float(np.vdot(np.asarray(x, complex), y).real) for x, y in leaves(a, b))


def random_like(value: Any, rng: np.random.Generator, *, scaled: bool = False) -> Any:
    """A random cotangent of `value`; `scaled` gives each leaf the size of its primal."""
    if is_active(value):
        array = np.asarray(value)
        noise = rng.standard_normal(array.shape)
        if array.dtype.kind == "c":
            noise = noise + 1j * rng.standard_normal(array.shape)
        if scaled and array.size:
            noise = noise * (float(np.sqrt(np.mean(np.abs(array) ** 2))) or 1.0)
        noise = np.asarray(noise, array.dtype)
        return noise if isinstance(value, np.ndarray) else noise.item()
    members = {k: random_like(m, rng, scaled=scaled) for k, m in fields(value).items()}
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(members.values())
    if isinstance(value, dict):
        return members
    return SimpleNamespace(**members) if members else None


def _shifted(value: Any, direction: Any, t: float) -> Any:
    if is_active(value):
        if not isinstance(value, np.ndarray):
            return value + t * direction
        value += t * direction
        return value
    members = {k: _shifted(m, fields(direction)[k], t) for k, m in fields(value).items()}
    if isinstance(value, tuple):
        return (
            type(value)(*members.values()) if hasattr(value, "_fields") else tuple(members.values())
        )
    for key, member in members.items():
        (value if isinstance(value, (list, dict)) else vars(value))[key] = member
    return value
