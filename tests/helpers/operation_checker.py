"""Holds lines of NumPy code to what NumPy gives, and to finite differences of that.

    python tests/helpers/operation_checker.py
    python tests/helpers/operation_checker.py linalg fft --backends compiled --modes hvp

With no arguments it runs the whole table: every line, variant, mode and backend.
"""

import argparse
import ast
import contextlib
import itertools
import linecache
import os
import sys
import tempfile
import warnings
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from types import SimpleNamespace
from unittest import mock

import numpy as np
from awkward_table import AWKWARD
from numpy.lib import NumpyVersion as Version
from operation_table import IMPORTS, NEEDS, OTHERS, SAMPLES, TABLE

import pyad
from pyad import jit

VARIANTS = ("float64", "float32", "complex", "strided", "empty")
BACKENDS = ("interpreted", "compiled", "dynamic")
STEP, SECOND_STEP = 1e-5, 2e-4
GIVEN = OTHERS | AWKWARD

_HELPERS = """
def flattened(value):
    if isinstance(value, (tuple, list)):
        return [leaf for member in value for leaf in flattened(member)]
    return [value]

def orders(values):
    arrays = [x for x in values if isinstance(x, np.ndarray) and x.ndim > 1]
    return [(x.flags.c_contiguous, x.flags.f_contiguous) for x in arrays]

def score(values, weights):
    total = 0.0
    for value, weight in zip(values, weights):
        if weight is not None:
            term = np.where(weight == 0, 0, np.conj(weight) * value).real
            total = total + np.sum(term + term * term / 8, dtype=float)
    return total
"""


def lines_of(text):
    too_new = [part for part, (name, least) in NEEDS.items() if Version(version(name)) < least]
    lines = [line.strip() for line in text.strip().splitlines()]
    return [line for line in lines if not any(part in line for part in too_new)]


def names_in(line):
    used = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    return [name for name in SAMPLES | GIVEN if name in used]


def _definition(name, line):
    *statements, result = map(ast.unparse, ast.parse(line).body)
    body = "".join(f"    {statement}\n" for statement in statements)
    return f"def {name}({', '.join(names_in(line))}):\n{body}    return flattened({result})\n"


def functions_of(lines):
    """`f(arguments)`, the results of each line on its own arguments, and a number made of them."""
    calls = "".join(f"        line_{k}(*arguments[{k}]),\n" for k in range(len(lines)))
    definitions = [_definition(f"line_{k}", line) for k, line in enumerate(lines)]
    f = f"def f(arguments):\n    return [\n{calls}    ]\n"
    loss = "def loss(arguments, weights):\n    return sum(map(score, f(arguments), weights))\n"
    source = "\n".join([IMPORTS, _HELPERS, *definitions, f, loss])
    file = f"<operations {abs(hash(source))}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"__name__": "operations"}
    exec(compile(source, file, "exec"), namespace)
    return SimpleNamespace(**namespace)


def sample(name, variant):
    if name in GIVEN:
        return np.array(GIVEN[name]) if np.ndim(GIVEN[name]) else GIVEN[name]
    shape, low, high = SAMPLES[name]
    shape = [0 if n == 3 and variant == "empty" else n for n in shape]
    rng = np.random.default_rng(ord(name))
    # Values that float32 holds exactly let differences in float64 judge every variant.
    values = np.array(rng.uniform(low, high, shape), np.float32)
    if variant == "complex":
        return np.array(values + 0.2j * rng.uniform(-1, 1, shape), complex)
    return values if variant == "float32" else values.astype(float)


def laid_out(value, variant):
    """A copy. For "strided" it is in Fortran order, reversed, and with gaps."""
    if not isinstance(value, np.ndarray):
        return value
    if variant != "strided" or not value.ndim:
        return value.copy()
    view = np.zeros([2 * n for n in value.shape], value.dtype, "F")[(np.s_[::-2],) * value.ndim]
    view[...] = value
    return view


def is_float(value):
    return np.asarray(value).dtype.kind in "fc"


def noise_like(value, rng):
    if not is_float(value):
        return None
    noise = rng.standard_normal(np.shape(value))
    if np.iscomplexobj(value):
        noise = noise + 1j * rng.standard_normal(np.shape(value))
    if isinstance(value, np.ndarray):
        return np.array(noise, value.dtype)
    return type(value)(noise)


def inner(first, second):
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a is not None]
    return sum(np.nansum((np.conj(a) * b).real) for a, b in pairs)


@dataclass
class Expectation:
    """What NumPy gives for one line, and how that changes in one random direction."""

    line: str
    variant: str

    def __post_init__(self):
        self._code = functions_of([self.line])
        self.values = self._run(self.arguments())
        rng = np.random.default_rng(0)
        self.direction = [noise_like(x, rng) for x in self.arguments()]
        self.seed = [noise_like(x, rng) for x in self.values]
        for k, (seed, value) in enumerate(zip(self.seed, self.values)):
            if isinstance(seed, np.ndarray):
                seed[~np.isfinite(value)] = 0
            elif seed is not None and not np.isfinite(value):
                self.seed[k] = type(seed)(0)
        shifted = zip(*(self._shifted(k * STEP) for k in (1, -1, 2, -2)))
        with np.errstate(invalid="ignore"):
            self.change = [
                (8 * (a - b) - (c - d)) / (12 * STEP) if is_float(a) else None
                for a, b, c, d in shifted
            ]

    @cached_property
    def curvature(self):
        """The second derivative of the results' score, in that direction."""
        with np.errstate(invalid="ignore"):
            far_back, back, here, ahead, far_ahead = (
                self._code.score(self._shifted(k * SECOND_STEP), self.seed) for k in range(-2, 3)
            )
        return (16 * (ahead + back) - (far_ahead + far_back) - 30 * here) / (12 * SECOND_STEP**2)

    def arguments(self):
        return [laid_out(sample(name, self.variant), self.variant) for name in names_in(self.line)]

    def _run(self, arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self._code.f([arguments])[0]

    def _shifted(self, step):
        arguments = []
        for x, change in zip(self.arguments(), self.direction):
            if isinstance(change, np.ndarray):
                x = np.array(x + np.float64(step) * change)
            elif change is not None:
                x = x + step * change
            arguments.append(laid_out(x, self.variant))
        return self._run(arguments)

    def _assert_close(self, got, want, tolerance, what):
        tolerance = max(2e-4, 100 * tolerance) if self.variant == "float32" else tolerance
        size = np.max(np.abs(want), initial=1.0, where=np.isfinite(want))
        np.testing.assert_allclose(got, want, 0, tolerance * size, err_msg=f"{what} of {self.line}")

    def check_values(self, values):
        for k, (got, want) in enumerate(zip(values, self.values, strict=True)):
            facts = [(type(x), np.shape(x), np.asarray(x).dtype) for x in (got, want)]
            assert facts[0] == facts[1], f"result {k} of {self.line}"
            if is_float(want):
                self._assert_close(got, want, 1e-12, f"result {k}")
            else:
                np.testing.assert_array_equal(got, want, f"result {k} of {self.line}")

    def check_cotangents(self, cotangents):
        terms = [inner([seed], [change]) for seed, change in zip(self.seed, self.change)]
        size = max([1.0, *map(abs, terms)])
        got = inner(self.direction, cotangents) if cotangents else 0.0
        self._assert_close(got / size, sum(terms) / size, 1e-7, "the pullback")

    def check_tangents(self, tangents):
        for k, want in enumerate(self.change):
            if want is not None:
                got = np.where(np.isnan(want), want, tangents[k])
                self._assert_close(got, want, 1e-7, f"tangent {k}")

    def check_hessian_product(self, product):
        got = inner(self.direction, product) if product else 0.0
        self._assert_close(got, self.curvature, 2e-5, "the second derivative")


def expectations(lines, variant):
    """One for each line. NumPy itself rejects some on complex or empty inputs."""
    found = []
    for line in lines:
        try:
            found.append(Expectation(line, variant))
        except (TypeError, ValueError, IndexError, RuntimeError):
            if variant not in ("complex", "empty"):
                raise
    return found


def _check_pullback(code, cases, arguments, backend):
    prep = pyad.prepare_pullback(code.f, arguments, outputs="return", backend=backend)
    values, cotangents = prep.value_and_pullback(arguments, seed=[case.seed for case in cases])
    for case, value, cotangent in zip(cases, values, cotangents, strict=True):
        case.check_values(value)
        case.check_cotangents(cotangent)


def _check_pushforward(code, cases, arguments, backend):
    prep = pyad.prepare_pushforward(code.f, arguments, outputs="return", backend=backend)
    found = prep.value_and_pushforward(arguments, tangent=[case.direction for case in cases])
    for case, value, tangent in zip(cases, *found, strict=True):
        case.check_values(value)
        case.check_tangents(tangent)


def _check_hvp(code, cases, arguments, backend):
    weights = [case.seed for case in cases]
    prep = pyad.prepare_hvp(code.loss, arguments, weights, backend=backend)
    products = prep.hvp(arguments, weights, tangent=[case.direction for case in cases])
    for case, product in zip(cases, products, strict=True):
        case.check_hessian_product(product)


def check_orders(case):
    """Results are contiguous just where NumPy's are, so that the same reshapes are views."""
    code, arguments = functions_of([case.line]), case.arguments()

    def f(arguments):
        return code.orders(code.f([arguments])[0])

    if expected := code.orders(case.values):
        assert pyad.preallocate(f, arguments, backend="interpreted")(arguments) == expected, (
            case.line
        )


MODES = {"pullback": _check_pullback, "pushforward": _check_pushforward, "hvp": _check_hvp}


def check_lines(cases, backend, mode):
    """Run `cases` as one function. One more makes sure that it has something to differentiate."""
    cases = [*cases, Expectation("s * t", "float64")]
    arguments = [case.arguments() for case in cases]
    MODES[mode](functions_of([case.line for case in cases]), cases, arguments, backend)


@contextlib.contextmanager
def without_llvm_optimisation():
    """All of pyad's own passes and code generation still run, in a quarter of the time."""
    object_code = jit._object_code
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, PYAD_CACHE_DIR=cache),
        mock.patch.object(jit, "_object_code", lambda text, _, to: object_code(text, False, to)),
    ):
        yield


def _check_group(group, options):
    """The numbers of checks and of failures."""
    cases = [
        c for variant in options.variants for c in expectations(lines_of(TABLE[group]), variant)
    ]
    checks, faults = list(itertools.product(cases, options.backends, options.modes)), 0
    for case, backend, mode in checks:
        try:
            check_lines([case], backend, mode)
        except Exception as error:
            faults += 1
            summary = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
            print(f"{case.variant}, {backend}, {mode}: {case.line}\n    {summary}")
    print(f"{group}: {len(checks)} checks, {faults} failed", flush=True)
    return len(checks), faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", default=list(TABLE), help=", ".join(TABLE))
    for name, choices in (("variants", VARIANTS), ("backends", BACKENDS), ("modes", list(MODES))):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--quick", action="store_true", help="skip LLVM's own optimiser")
    options = parser.parse_args()
    with without_llvm_optimisation() if options.quick else contextlib.nullcontext():
        checks, faults = np.sum([_check_group(group, options) for group in options.groups], axis=0)
    print(f"In all: {checks} checks, {faults} failed")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
