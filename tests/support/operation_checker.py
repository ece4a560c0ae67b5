"""Holds lines of NumPy code to what NumPy gives, and to finite differences of that."""

import ast
import linecache
import warnings
from dataclasses import dataclass

import numpy as np
from operation_table import IMPORTS, OTHERS, SAMPLES

import pyad

VARIANTS = ("float64", "float32", "complex", "strided", "empty")
STEP = 1e-5

_FLATTENED = """
def flattened(value):
    if isinstance(value, (tuple, list)):
        return [leaf for member in value for leaf in flattened(member)]
    return [value]
"""


def lines_of(text):
    return [line.strip() for line in text.strip().splitlines()]


def names_in(line):
    used = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    return [name for name in SAMPLES | OTHERS if name in used]


def _definition(name, line):
    *statements, result = map(ast.unparse, ast.parse(line).body)
    body = "".join(f"    {statement}\n" for statement in statements)
    return f"def {name}({', '.join(names_in(line))}):\n{body}    return flattened({result})\n"


def function_of(lines):
    """`f(arguments)`, which gives the list of results of each line on its own arguments."""
    calls = "".join(f"        line_{k}(*arguments[{k}]),\n" for k in range(len(lines)))
    definitions = [_definition(f"line_{k}", line) for k, line in enumerate(lines)]
    source = "\n".join(
        [IMPORTS, _FLATTENED, *definitions, f"def f(arguments):\n    return [\n{calls}    ]\n"]
    )
    file = f"<operations {abs(hash(source))}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"__name__": "operations"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["f"]


def sample(name, variant):
    if name in OTHERS:
        return np.array(OTHERS[name]) if isinstance(OTHERS[name], list) else OTHERS[name]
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
        self._f = function_of([self.line])
        self.values = self._run(self.arguments())
        rng = np.random.default_rng(0)
        self.direction = [noise_like(x, rng) for x in self.arguments()]
        self.seed = [noise_like(x, rng) for x in self.values]
        for seed, value in zip(self.seed, self.values):
            if isinstance(seed, np.ndarray):
                seed[~np.isfinite(value)] = 0
        shifted = zip(*(self._shifted(k * STEP) for k in (1, -1, 2, -2)))
        with np.errstate(invalid="ignore"):
            self.change = [
                (8 * (a - b) - (c - d)) / (12 * STEP) if is_float(a) else None
                for a, b, c, d in shifted
            ]

    def arguments(self):
        return [laid_out(sample(name, self.variant), self.variant) for name in names_in(self.line)]

    def _run(self, arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self._f([arguments])[0]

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
        tolerance = 2e-4 if self.variant == "float32" else tolerance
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


def check_lines(cases, backend, *, forward=True):
    """Run all of `cases` as one function, in reverse mode and perhaps in forward mode too."""
    f = function_of([case.line for case in cases])
    arguments = [case.arguments() for case in cases]
    options = {"outputs": "return", "wrt": 0, "backend": backend}

    prep = pyad.prepare_pullback(f, arguments, **options)
    values, cotangents = prep.value_and_pullback(arguments, seed=[case.seed for case in cases])
    for case, value, cotangent in zip(cases, values, cotangents, strict=True):
        case.check_values(value)
        case.check_cotangents(cotangent)

    if forward:
        prep = pyad.prepare_pushforward(f, arguments, **options)
        tangents = prep.pushforward(arguments, tangent=[case.direction for case in cases])
        for case, tangent in zip(cases, tangents, strict=True):
            case.check_tangents(tangent)
