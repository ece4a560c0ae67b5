"""Seeded random programs, checked against plain NumPy and against dual numbers.

    python tests/support/random_programs.py 20000 --start 0 --backend interpreted
    python tests/support/random_programs.py 1 --start 137 --show

They rebind and swap names, write through views that overlap, let arrays escape into containers, and
branch, loop and jump on data. Each is prepared once and then called at other values, so that other
paths are taken and other trip counts run.
"""

import argparse
import copy
import functools
import linecache
import math
import random
import sys
import warnings
from types import SimpleNamespace

import numpy as np
from recording_checks import unrolled_loops

import pyad

N = 4
_HELPERS = """\
def settle(v, limit):
    for j in range(4):
        if v[j] > limit:
            return v[j] * 0.5
        v[j] = v[j] * 0.9 + 0.05
    return v[0] - v[1]

def halved(v):
    try:
        if v > 0.9:
            raise ArithmeticError
        return 0.5 * v
    except ArithmeticError:
        return np.sin(v)

def either(v, w):
    if v[1] > 0.137:
        return w
    return v
"""
_PROLOGUE = """\
def f(y, x, p, state, n):
    a, b, c = x * 0.5, np.sin(x), np.zeros_like(x) + p
    m = np.zeros_like(x, shape=(3, 4)) + x
    s, t, k, count, last, both = p, 0, 0, 0.0, None, (p, b)
    box, pair, history = {"u": np.cos(x)}, [x * x, x + 1], []

    def tally(v):
        nonlocal count
        count += np.sin(v)
"""
_EPILOGUE = [
    ("a", "0.3 * a"), ("b", "0.5 * b"), ("c", "0.7 * c"), ("m[", "m[0] - m[1] + 2 * m[2]"),
    ("s", "1.1 * s"), ("t", "1.3 * t"), ("k +=", "0.1 * k"), ("tally", "count"), ("x", "x"),
    ("box", "1.7 * box['u']"), ("pair", "pair[0] - 2 * pair[1]"), ("state.u", "1.9 * state.u"),
    ("state.s", "state.s"), ("both", "both[0] * both[1]"), ("last", "0 if last is None else last"),
    ("SHARED", "SHARED"), ("history", "sum(history) + len(history)"),
]  # fmt: skip
_NAMES = ["a", "b", "c"]
_HOLDERS = [*_NAMES * 3, "box['u']", "pair[0]", "pair[1]", "state.u"]


class Writer:
    """Writes one program."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.indices = []
        self.loops = 0
        self.statements_left = self.random.randint(5, 14)
        # Most programs use a few kinds of statement, so that each kind meets staged loops.
        kinds = [self.write, self.write, self.scalar, self.rebind, self.alias, self.swap, self.call]
        self.kinds = self.random.choices(kinds, k=self.random.randint(2, 6))
        self.holders = self.pick(_NAMES, _HOLDERS)

    def pick(self, *options):
        return self.random.choice(options)

    def index(self):
        return self.pick("0", "1", "-1", "k % 4", *self.indices * 3)

    def holder(self):
        return self.pick(*self.holders)

    def memory(self):
        row = f"m[{self.pick('0', '1', '2', f'({self.index()}) % 3')}]"
        return self.pick(
            *[self.holder()] * 8,
            row,
            "x",
            "y",
            "SHARED",
            f"{self.holder()}[::-1]",
            f"pair[({self.index()}) % 2]",
        )

    def number(self):
        element = f"{self.memory()}[{self.index()}]"
        return self.pick("s", "t", "p", "state.s", element, element, f"{self.memory()}.sum()")

    def scalar_value(self):
        a, b = self.number(), self.number()
        return self.pick(
            f"np.sin({a} + {b})",
            f"0.5 * {a} + 0.1",
            f"np.tanh({a} * {b})",
            f"(np.cos({a}) if {self.test()} else 0.25)",
        )

    def array_value(self):
        u, v = self.memory(), self.memory()
        return self.pick(
            f"np.sin({u} + {v})", f"0.5 * {u} + 0.1", f"np.tanh({u} * {self.number()})"
        )

    def test(self):
        simple = f"{self.number()} {self.pick('>', '<')} {self.random.uniform(-0.3, 0.8):.5f}"
        return self.pick(
            *[simple] * 5,
            f"{self.index()} == {self.pick(0, 1, 2)}",
            f"{simple} {self.pick('and', 'or')} not {self.number()} > 0.4321",
        )

    def write(self):
        u, v = self.memory(), self.memory()
        return self.pick(
            f"{u}[:] = {self.array_value()}",
            f"{u}[1:] += 0.3 * np.sin({v}[:-1])",
            f"{u}[:-1] = {v}[1:]",
            f"{u}[{self.index()}] = {self.scalar_value()}",
            f"{u}[{self.index()}] *= 0.7",
            f"{self.holder()} *= 0.8",
        )

    def scalar(self):
        return self.pick(
            f"{self.pick('s', 't', 'state.s')} = {self.scalar_value()}",
            f"{self.pick('s', 't')} += 0.2 * np.sin({self.number()})",
            "s, t = t, s",
            "k += 1",
        )

    def rebind(self):
        return f"{self.holder()} = {self.array_value()}"

    def alias(self):
        return self.pick(
            f"{self.holder()} = {self.memory()}",
            f"{self.holder()} = {self.memory()} if {self.test()} else {self.memory()}",
            f"{self.holder()} = either({self.memory()}, {self.memory()})",
            f"both = ({self.number()}, {self.memory()})",
            f"s, {self.holder()} = both",
            f"last = {self.pick(self.memory(), self.array_value())}",
            f"{self.holder()} = {self.holder()} if last is None else last",
            f"box = {{'u': {self.memory()}}}",
            f"pair = [pair[1], {self.pick(self.memory(), self.array_value())}]",
        )

    def swap(self):
        names = self.random.sample(sorted(set(self.holders)), self.pick(2, 2, 3))
        return f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}"

    def call(self):
        return self.pick(
            f"t = settle({self.memory()}, 0.61803)",
            f"tally({self.number()})",
            f"t = halved({self.number()})",
            f"history.append({self.pick(self.memory(), self.array_value(), self.number())})",
        )

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            if lines and self.statements_left <= 0:
                break
            self.statements_left -= 1
            chance = self.random.random() if self.statements_left > 0 else 1
            if depth < 3 and chance < 0.22:
                lines += self.loop(depth)
            elif depth < 4 and chance < 0.38:
                lines += self.branch(depth, in_loop)
            else:
                lines.append(self.pick(*self.kinds)())
        return lines

    def indented(self, depth, in_loop):
        return ["    " + line for line in self.block(depth + 1, in_loop)]

    def branch(self, depth, in_loop):
        lines = [f"if {self.test()}:", *self.indented(depth, in_loop)]
        if self.random.random() < 0.45:
            early = f"return np.sin({self.number()})"
            lines.append(
                "    " + (self.pick("break", "break", "continue", early) if in_loop else early)
            )
        if self.random.random() < 0.4:
            lines += [self.pick("else:", f"elif {self.test()}:"), *self.indented(depth, in_loop)]
        return lines

    def loop(self, depth):
        self.loops += 1
        i, outer = f"i{self.loops}", self.pick("1", *self.indices)
        lines = self.pick(
            [f"for {i} in range({self.pick(2, 3, 4)}):"],
            [f"for {i} in range({self.pick(2, 3, 4)}):"],
            [f"for {i} in range(n):"],
            [f"for {i} in {self.pick(f'range({outer}, 4)', 'reversed(range(n))', '(0, 2)')}:"],
            [f"for {i}, t in enumerate({self.memory()}):"],
            [f"{i} = -1", f"while {i} < 3 and ({self.test()}):", f"    {i} += 1"],
        )
        self.indices.append(i)
        lines += self.indented(depth, True)
        self.indices.pop()
        if self.random.random() < 0.1:
            lines += ["else:", "    " + self.pick(*self.kinds)()]
        return lines

    def program(self):
        before = [self.pick(*self.kinds)() for _ in range(self.random.randint(0, 2))]
        lines = [*before, *self.loop(0), *self.block(1, False)]
        text = " ".join(lines)
        # A value that is never read again is staged differently, so some are left out.
        used = [term for word, term in _EPILOGUE if word in text and self.random.random() < 0.8]
        used = used or ["x"]
        lines += [f"y += {' + '.join(f'({term})' for term in used)}", "return s * p"]
        return _PROLOGUE + "".join(f"    {line}\n" for line in lines)


class Dual:
    """A number and its derivative along one direction."""

    def __init__(self, value, slope=0.0):
        self.value, self.slope = float(value), float(slope)

    def __add__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = _dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = _dual(other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other):
        return self + other * -1.0

    def __rsub__(self, other):
        return self * -1.0 + other

    def __gt__(self, other):
        return self.value > other

    def __lt__(self, other):
        return self.value < other


def _dual(number):
    return number if isinstance(number, Dual) else Dual(number)


def _lifted(function, derivative):
    def apply(number):
        number = _dual(number)
        return Dual(function(number.value), derivative(number.value) * number.slope)

    return np.frompyfunc(apply, 1, 1)


_DUAL_NUMPY = SimpleNamespace(
    sin=_lifted(math.sin, math.cos),
    cos=_lifted(math.cos, lambda v: -math.sin(v)),
    tanh=_lifted(math.tanh, lambda v: 1 - math.tanh(v) ** 2),
    zeros_like=np.zeros_like,
)
_duals = np.frompyfunc(Dual, 2, 1)


@functools.lru_cache(maxsize=2)
def _code(source, name):
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(source, name, "exec")


def _compiled(source, seed, numpy, shared):
    namespace = {"__name__": "random_program", "np": numpy, "SHARED": shared}
    exec(_code(_HELPERS, "<random helpers>"), namespace)
    exec(_code(source, f"<random program {seed}>"), namespace)
    return namespace["f"]


def _arguments(rng):
    y, x, u = rng.uniform(-1, 1, (3, N))
    state = SimpleNamespace(u=u.copy(), s=float(rng.uniform(-1, 1)))
    return [y.copy(), x.copy(), float(rng.uniform(-1, 1)), state, int(rng.integers(0, N + 1))]


def _slope(source, seed, args, shared, direction, cotangent):
    """`cotangent . J direction`, by dual numbers."""
    y, x, p, state, n = args
    y, state = _duals(y, 0.0), SimpleNamespace(u=_duals(state.u, 0.0), s=state.s)
    f = _compiled(source, seed, _DUAL_NUMPY, _duals(shared, 0.0))
    returned = f(y, _duals(x, direction[:N]), Dual(p, direction[N]), state, n)
    return np.dot([_dual(v).slope for v in (*y, returned)], cotangent)


def check(seed, backend="interpreted", calls=3):
    """Raise AssertionError if program `seed` comes out wrong. Gives whether it was staged."""
    source, rng = Writer(seed).program(), np.random.default_rng(seed)
    start = rng.uniform(-1, 1, N)
    shared = start.copy()
    f = _compiled(source, seed, np, shared)
    options = {"outputs": ("y", "return"), "wrt": ("x", "p"), "backend": backend}
    prep = pyad.prepare_pullback(f, *_arguments(rng), **options)

    def close(got, want, what):
        message = f"{what} of program {seed}:\n{source}"
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9, err_msg=message)

    for call in range(calls):
        args = _arguments(rng)
        plain, plain_shared, given = map(copy.deepcopy, (args, start, args))
        returned = _compiled(source, seed, np, plain_shared)(*plain)
        direction, cotangent = rng.standard_normal((2, N + 1))
        cotangents = cotangent[:N], float(cotangent[N])
        (y, value), (dx, dp) = prep.value_and_pullback(*given, seed=cotangents)
        close([*y, value], [*plain[0], returned], "the value")
        slope = _slope(source, seed, args, start, direction, cotangent)
        close(np.dot([*dx, dp], direction), slope, "the derivative")
        untouched = [*given[1], *given[3].u, given[3].s, *shared]
        assert untouched == [*args[1], *args[3].u, args[3].s, *start], (
            f"the state of program {seed}"
        )
        if call == 0:
            value = prep(*args)
            close(
                _everything(args, shared, value),
                _everything(plain, plain_shared, returned),
                "a run",
            )
            shared[:] = start
    return all("runs over a tuple" in line for line in unrolled_loops(prep))


def _everything(args, shared, returned):
    return [*args[0], *args[1], *args[3].u, args[3].s, *shared, returned]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--backend", default="interpreted")
    parser.add_argument(
        "--show", action="store_true", help="print each program, and stop at a fault"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    staged = faults = 0
    for seed in range(options.start, options.start + options.count):
        if options.show:
            print(Writer(seed).program())
        try:
            staged += check(seed, options.backend)
        except Exception as error:
            if options.show:
                raise
            faults += 1
            summary = " ".join(str(error).split())[:130]
            print(f"{seed}: {type(error).__name__}: {summary}", flush=True)
    print(f"{options.count} programs, {faults} wrong or refused, {staged} with every loop staged")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
