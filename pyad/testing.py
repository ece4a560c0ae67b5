"""Checks of pyad's results, and of your own rules, against plain NumPy and finite differences."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from pyad.call.arguments.containers import replacing
from pyad.call.arguments.selection import Default, Selector, by_root
from pyad.call.plan.prep_spec import PrepSpec, unwrapped
from pyad.call.plan.trees import Leaf, Pytree, Tree, tree_of_selection
from pyad.operators.pullbacks import PullbackPrep, derive_pullback
from pyad.options import OptionKeywords, documents_options
from pyad.params import Params
from pyad.recording.reconstruct import Target, put
from pyad.recording.sources import ABSENT
from pyad.support.pytree import Step, follow, members, node_type

__all__ = ["check_pullback"]

_ELEMENTS_CHECKED_SINGLY = 24


@documents_options
def check_pullback(
    f: Callable[..., Any],
    /,
    *args: object,
    outputs: Selector | Default = Default.OUTPUTS,
    wrt: Selector | Params | None = None,
    **options: Unpack[OptionKeywords],
) -> None:
    """Compare the value with plain NumPy's, and the pullback with finite differences.

    `f` runs many times, with `args` restored after each, and must repeat its results. Finite
    differences can't judge a kink or a jump, so choose a point where `f` is smooth. The keywords
    are those of `prepare_pullback`.

    Raises
    ------
    AssertionError
        Names the argument and the index at which they differ.

    Examples
    --------
    >>> def square(y, x):
    ...     y[:] = x * x
    >>> pyad.testing.check_pullback(square, np.empty(3), np.array([1.0, 2.0, 3.0]))
    """
    __tracebackhide__ = True
    spec = PrepSpec.of(derive_pullback, f, args, outputs, wrt, options)
    spec, args = spec.explicit(args)
    prep = PullbackPrep._prepared(spec, args)
    oracle = _Oracle(prep._engine.spec, args)
    with _restoring(oracle.args):
        value, cotangent = prep.value_and_pullback(*args, seed=oracle.seed)
        oracle.check_value(value)
    tree = spec.wrt_tree(args)
    for k, (leaf, got) in enumerate(
        zip(tree.leaves, tree.leaves_of(cotangent, "cotangent"), strict=True)
    ):
        oracle.check_cotangent(k, leaf, np.asarray(got))


class _Oracle:
    """A finite-difference oracle: `f` on plain NumPy, weighted by a random seed."""

    def __init__(self, spec: PrepSpec, args: Sequence[Any]) -> None:
        self.spec, self.args = spec, unwrapped(args)
        self.rng = np.random.default_rng(0)
        self.params = tuple(spec.wrt) if isinstance(spec.wrt, Params) else ()
        with _restoring((self.args, self.params)) as arrays:
            self.tree, self.expected = self._run(self.args)
            self.written = {id(now) for now, was in arrays if now.tobytes() != was.tobytes()}
        self.weights = [
            np.where(np.isfinite(value), self._random(value), 0).astype(value.dtype)
            for value in self.expected
        ]
        self.seed = self.tree.holding(self.weights)
        inputs = [leaf.layout.dtype for leaf in spec.wrt_tree(args).leaves]
        self.epsilon = max(float(np.finfo(t).eps) for t in inputs + [w.dtype for w in self.weights])

    def check_value(self, value: Pytree) -> None:
        outputs = self.spec.outputs
        roots = dict(zip(outputs.roots, value if outputs.several else [value], strict=True))
        for leaf, want in zip(self.tree.leaves, self.expected, strict=True):
            got = np.asarray(follow(roots, leaf.path))
            tolerance = self.epsilon**0.5
            scale = np.max(np.abs(want), initial=0, where=np.isfinite(want))
            wrong = ~np.isclose(got, want, tolerance, tolerance * scale, equal_nan=True)
            for index in np.argwhere(wrong).tolist():
                raise AssertionError(
                    f"The value of {self.spec.parameters.spell(leaf.path)}{index or ''} is "
                    f"{got[*index]}, but plain NumPy gives {want[*index]}."
                )

    def check_cotangent(self, k: int, leaf: Leaf, got: np.ndarray) -> None:
        """Check some elements singly, and all in a random direction that is bisected on failure."""
        wrt = self.spec.wrt
        primal = wrt[k] if isinstance(wrt, Params) else follow(self.args, leaf.path)
        name = f"params[{k}]" if isinstance(wrt, Params) else self.spec.parameters.spell(leaf.path)
        direction = self._random(np.asarray(primal))

        def disagreement(start: int, stop: int) -> tuple[float, float] | None:
            part = np.zeros_like(direction)
            part.flat[start:stop] = direction.flat[start:stop]
            slope = float(np.vdot(part, np.where(part == 0, 0, got)).real)
            size = float(np.linalg.norm(part * np.where(part == 0, 0, got)))
            return self._compare(leaf, primal, part, slope, size)

        def faults(start: int, stop: int) -> Iterator[str]:
            if (found := disagreement(start, stop)) is None:
                return
            if stop - start > 1:
                yield from faults(start, (start + stop) // 2)
                yield from faults((start + stop) // 2, stop)
            first, last = (
                [int(i) for i in np.unravel_index(n, got.shape)] for n in (start, stop - 1)
            )
            place = f"{first or ''}" if first == last else f"{first} to {last}"
            unit = (
                abs(direction.flat[start]) if direction.dtype.kind == "c" else direction.flat[start]
            )
            yield (
                f"The cotangent of {name}{place} is {found[0] / unit:.9g}, but finite differences "
                f"give {found[1] / unit:.9g}."
            )

        chosen = self.rng.permutation(got.size)[:_ELEMENTS_CHECKED_SINGLY]
        for start, stop in [*((n, n + 1) for n in sorted(chosen)), (0, got.size)]:
            for fault in faults(start, stop):
                raise AssertionError(fault)

    def _compare(
        self, leaf: Leaf, primal: Any, direction: np.ndarray, slope: float, size: float
    ) -> tuple[float, float] | None:
        """`slope` and the steadiest estimate of it, unless some step size confirms it."""
        moved = np.abs(np.asarray(primal))[direction != 0]
        scale = float(np.max(moved, initial=0, where=np.isfinite(moved))) or 1.0
        tolerance, estimates = 10 * self.epsilon**0.45, []
        for factor in (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5):
            h = factor * scale * self.epsilon**0.2
            far, near, back, far_back = (
                self._moved(leaf, primal, t * h * direction) for t in (2, 1, -1, -2)
            )
            estimate = noise = 0.0
            for k, weight in enumerate(self.weights):
                used = (weight != 0) & ((near[k] != back[k]) | (far[k] != far_back[k]))
                change = 8 * (near[k][used] - back[k][used]) - (far[k][used] - far_back[k][used])
                estimate += float(np.vdot(weight[used], change).real) / (12 * h)
                blurred = (
                    weight[used] * near[k][used] if used.any() else weight * np.nan_to_num(near[k])
                )
                noise += 4 * self.epsilon * float(np.linalg.norm(blurred)) / h
            # Rounding excuses a gap only at the longest step: at a short one it would excuse any.
            allowed = tolerance * max(size, abs(estimate)) + (noise if factor == 1.0 else 0.0)
            if abs(estimate - slope) <= allowed:
                return None
            estimates.append(estimate)
        gaps = np.nan_to_num(np.abs(np.diff(estimates)), nan=np.inf)
        return slope, estimates[int(np.argmin(gaps))]

    def _moved(self, leaf: Leaf, primal: Any, step: np.ndarray) -> list[np.ndarray]:
        """The outputs, with one input moved."""
        with np.errstate(all="ignore"), _restoring((self.args, self.params)):
            # Arguments that share memory have their own partials, unless `f` writes that memory.
            if leaf.path and id(primal) not in self.written:
                with replacing(self.args, {leaf.path: _shifted(primal, step)}) as args:
                    return self._run(args)[1]
            primal += step
            return self._run(self.args)[1]

    def _run(self, args: Sequence[Any]) -> tuple[Tree, list[np.ndarray]]:
        returned = self.spec.run(args)
        tree = tree_of_selection(self.spec.outputs, args, returned)
        roots = by_root(args, returned)
        return tree, [np.array(follow(roots, leaf.path)) for leaf in tree.leaves]

    def _random(self, like: np.ndarray) -> np.ndarray:
        """Values of either sign, none of them small."""
        size = self.rng.uniform(0.5, 1.0, like.shape)
        if like.dtype.kind == "c":
            return np.asarray(size * np.exp(2j * np.pi * self.rng.random(like.shape)))
        return np.asarray(size * self.rng.choice([-1.0, 1.0], like.shape))


@contextlib.contextmanager
def _restoring(value: object) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
    """Put back all that `value` holds, afterwards. Gives its writeable arrays, each with a copy."""
    arrays, seen, waiting = [], set(), [value]
    with contextlib.ExitStack() as undo:
        while waiting:
            one = waiting.pop()
            if id(one) in seen:
                continue
            seen.add(id(one))
            if isinstance(one, np.ndarray) and one.flags.writeable:
                arrays.append((one, one.copy()))
                undo.callback(np.copyto, *arrays[-1])
            elif isinstance(one, np.random.Generator):
                undo.callback(setattr, one.bit_generator, "state", one.bit_generator.state)
            elif isinstance(one, np.random.RandomState):
                undo.callback(one.set_state, one.get_state())
            elif isinstance(one, random.Random):
                undo.callback(one.setstate, one.getstate())
            elif node := node_type(type(one)):
                for part, array in node.children(one):
                    undo.callback(node.put, one, part.number, array)
                    waiting.append(array)
            elif (inside := members(one)) is not None:
                waiting += [member for _, member in inside]
                undo.callback(_refill, one, inside)
        yield arrays


def _refill(container: object, inside: list[tuple[Step, Any]]) -> None:
    if isinstance(container, list):
        container[:] = [member for _, member in inside]
    elif not isinstance(container, tuple):
        target = Target.DICT_ITEM if isinstance(container, dict) else Target.ATTRIBUTE
        added = {step: ABSENT for step, _ in members(container) or ()}
        for step, member in (added | dict(inside)).items():
            put(target, container, step.key, member)


def _shifted(value: Any, step: np.ndarray) -> Any:
    if isinstance(value, np.ndarray):
        return np.add(value, step, out=np.empty_like(value))
    return type(value)(value + step)
