"""Random programs in the core's own IR, and a NumPy reading of them that shares no code with it.

The reading runs on complex numbers, so one run gives the value and, by the complex step, an exact
directional derivative. To try many more than the suite does:

    python tests/core/random_ir.py FIRST_SEED COUNT [long | layouts | products] [CONFIGURATION ...]

With `long`, the programs are formulas that have to be cut into kernels and run in tiles. With
`layouts`, their arrays have many short rows, or are large and often transposed. With `products`,
many of their statements are matrix products.
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
from fences import SIDES, fenced

from pyad import _core as core
from pyad import debug, jit

STEP = 1e-100
SMOOTH = {
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "negative": np.negative,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
}


@dataclass(frozen=True)
class Access:
    """`indices` has, for each dimension, (kind, axis or None, offset, loop depth or None)."""

    buffer: str
    indices: tuple
    flat: bool = False


class Generator:
    def __init__(self, seed, large=False, long=False, layouts=False, products=False):
        self.rng = np.random.default_rng(seed)
        n, m = self.pick([5, 9, 16, 27, 40]), self.pick([2, 3, 7, 12, 33])
        if large:
            n, m = 5 * n + 97, m + 120
        common = self.pick([[(n,)], [(m, n)], [(n, m), (n,)], [(m, n), (n,), (m, m)], [(3, m, n)]])
        if long:
            rows, *rest = self.pick([(4096,), (5003,), (83, 67), (150, 40), (5, 1400), (9, 5, 131)])
            common = [(rows * (4 if large else 1), *rest)]
        self.transposes = 0.1  # the chance of one, at each access
        if layouts:
            n, m = self.pick([257, 272, 301]), self.pick([2, 3, 5, 10])
            common = self.pick([[(n, m), (n,)], [(n, 3, 3), (n, 3)]])
            if self.chance(0.4):
                common, self.transposes = [self.pick([(133, 133), (160, 160)])], 0.6
        self.products = 0.3 if products else 0.04  # the chance of one, at each statement
        if products:
            n, m = self.pick([9, 17, 35]), self.pick([8, 13, 24])
            common = [(m, n), (n, m), (n, n)]
        self.shapes = {f"a{k}": self.pick(common) for k in range(4)} | {"s0": (), "s1": ()}
        self.inputs = list(self.shapes)
        self.loops = []
        self.body = self.formulas() if long else self.block(self.inputs, self.rng.integers(2, 7))
        self.outputs = [name for name in self.inputs if self.chance(0.6)] or ["a0"]
        self.wrt = [name for name in self.inputs if self.chance(0.7)] or ["a0"]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, p):
        return self.rng.random() < p

    def index(self, length, axis, extent):
        """An index that stays below `length` while `axis` runs over `extent`."""
        room = length - extent
        if axis is not None and self.chance(0.05):
            return ("gather", axis, 0, None)
        if axis is not None and room == 0 and self.chance(0.15):
            return ("roll", axis, int(self.rng.integers(length)), None)
        fitting = [depth for depth, trips in enumerate(self.loops) if trips - 1 <= room]
        if fitting and self.chance(0.5):
            depth = self.pick(fitting)
            return ("shift", axis, int(self.rng.integers(room - self.loops[depth] + 2)), depth)
        kind = "flip" if self.chance(0.08) else "shift"
        if axis is not None and 2 * extent <= length and self.chance(0.2):
            return ("stride", axis, 0, None)
        return (kind, axis, int(self.rng.integers(room + 1)), None)

    def access(self, name, domain):
        shape = self.shapes[name]
        if len(shape) > 1 and len(domain) == 1 and self.chance(0.1):
            size = int(np.prod(shape))
            if domain[0] <= size:
                return Access(name, (self.index(size, 0, domain[0]),), flat=True)
        axes = list(range(len(domain)))
        if self.chance(self.transposes):
            self.rng.shuffle(axes)
        axes = ([None] * len(shape) + axes)[len(axes) :]
        indices = []
        for length, axis in zip(shape, axes, strict=True):
            if axis is not None and (domain[axis] > length or self.chance(0.04)):
                axis = None
            indices.append(self.index(length, axis, 1 if axis is None else domain[axis]))
        return Access(name, tuple(indices))

    def expression(self, names, domain, depth):
        if depth == 0:
            if self.chance(0.1):
                return float(self.pick([0.0, 1.0, 0.5, -0.3]))
            return self.access(self.pick(names + names[len(self.inputs) :] * 2), domain)
        op = self.pick(
            ["sin", "cos", "tanh", "negative", "select", *2 * ["add", "subtract", "multiply"]]
        )
        arity = 4 if op == "select" else 2 if op in ("add", "subtract", "multiply") else 1
        return (
            op,
            *(self.expression(names, domain, self.rng.integers(depth)) for _ in range(arity)),
        )

    def assignment(self, names):
        name = self.pick(names)
        shape = self.shapes[name]
        trim = self.pick([0, 0, 0, 1, 2, 2, 4])
        domain = tuple(max(1, length - trim) for length in shape)
        if self.chance(0.15):
            domain = domain[1:]
        mode = self.pick(["set", "set", "set", "add", "add"])
        if self.chance(0.2):
            domain, mode = self.shapes[self.pick(names)], self.pick(["add", "add", "max", "min"])
        value = self.expression(names, domain, self.rng.integers(3))
        if mode == "add" and not set(domain) <= set(shape):
            value = ("multiply", 0.05, value)  # keeps long sums from swamping the rest
        is_ragged = bool(domain) and bool(self.loops) and self.chance(0.1)
        return ("assign", domain, self.access(name, domain), mode, value, is_ragged)

    def temporary(self, names):
        trim = self.pick([0, 0, 2])
        domain = tuple(max(1, length - trim) for length in self.shapes[self.pick(names)])
        name = f"t{len(self.shapes)}"
        self.shapes[name] = domain
        value = self.expression(names, domain, self.rng.integers(3))
        return name, ("assign", domain, self.whole(name), "set", value, False)

    def ragged_chain(self, names):
        """Temporaries that hold only as much as each trip sets, and a store of what they give."""
        name = self.pick([name for name in names if self.shapes[name]])
        domain, value, chain = self.shapes[name], 0.5, []
        for _ in range(self.rng.integers(1, 4)):
            self.shapes[made := f"t{len(self.shapes)}"] = domain
            for mode in ["set", "add"][: self.pick([1, 1, 2])]:
                term = ("multiply", ("sin", value), self.expression(names, domain, 1))
                chain.append(("assign", domain, self.whole(made), mode, term, True))
            value = ("subtract", self.whole(made), value)
        target = self.access(self.pick([name, "s0"]), domain)
        store = ("assign", domain, target, "add", ("multiply", 0.05, ("tanh", value)), True)
        return [*chain, ("if", self.condition(names), [store], []) if self.chance(0.2) else store]

    def sweep(self, names):
        """A loop that reads all of an array and writes a little of it."""
        name = self.pick([name for name in names if self.shapes[name]])
        shape = self.shapes[name]
        self.loops.append(trips := self.pick([17, 27]))
        total = ("multiply", 1 / np.prod(shape), ("sin", self.whole(name)))
        body = [("assign", shape, self.whole("s1"), "add", total, self.chance(0.3))]
        for _ in range(self.rng.integers(1, 3)):
            domain = self.pick([(), (2,)])
            value = ("sin", ("add", self.whole("s1"), self.access(name, domain)))
            store = ("assign", domain, self.access(name, domain), "set", value, False)
            body.append(("if", self.condition(names), [store], []) if self.chance(0.3) else store)
        self.loops.pop()
        kind = self.pick(["static", "counted", "while"])
        return ("loop", kind, trips, body, self.condition(names))

    def long_formula(self):
        """Too much pointwise work for one kernel, with many values alive at once."""
        shape, names, statements = self.shapes["a0"], self.inputs[:4], []
        for _ in range(self.rng.integers(60, 140)):
            if self.chance(0.015):
                statements.append(self.assignment(self.inputs + names[-2:]))
            a, b = self.whole(names[-1]), self.whole(self.pick(names))
            if self.chance(0.1):
                b = self.access(self.pick(self.inputs[2:4] + ["s0"]), shape)
            value = (self.pick(["sin", "cos", "negative"]), (self.pick(["add", "multiply"]), a, b))
            value = ("multiply", 0.6, value)
            if self.chance(0.08):
                target = self.pick([self.whole("s1"), self.whole("a1"), self.access("a1", shape)])
                statements.append(
                    ("assign", shape, target, "add", ("multiply", 1e-3, value), False)
                )
            else:
                names.append(f"t{len(self.shapes)}")
                self.shapes[names[-1]] = shape
                statements.append(("assign", shape, self.whole(names[-1]), "set", value, False))
        for name in names[::-1][:: self.rng.integers(1, 4)]:
            term = ("multiply", 0.02, ("multiply", self.whole(name), self.whole(names[-1])))
            statements.append(("assign", shape, self.whole("a0"), "add", term, False))
        return statements

    def formulas(self):
        if self.chance(0.5):
            return self.long_formula()
        self.loops.append(3)
        body = self.long_formula()
        self.loops.pop()
        return [("loop", self.pick(["static", "counted"]), 3, body, None)]

    def whole(self, name):
        return Access(name, tuple(("shift", k, 0, None) for k in range(len(self.shapes[name]))))

    def rotation(self, names):
        shape = self.shapes[self.pick(names)]
        ring = [name for name in names if self.shapes[name] == shape][:3]
        spare = f"t{len(self.shapes)}"
        self.shapes[spare] = shape
        pairs = zip([spare, *ring], [*ring, spare], strict=True)
        return [("assign", shape, self.whole(a), "set", self.whole(b), False) for a, b in pairs]

    def product(self, names):
        matrices = [name for name in names if len(self.shapes[name]) == 2]
        if not matrices:
            return self.assignment(names)
        c, a, b = (self.pick(matrices) for _ in range(3))
        (cm, cn), (am, ak), (bn, bk) = (self.shapes[name] for name in (c, a, b))
        domain = (min(cm, am), min(cn, bn), min(ak, bk))

        def matrix(name, *axes):
            return Access(name, tuple(("shift", k, 0, None) for k in axes))

        value = ("product", matrix(a, 0, 2), matrix(b, 1, 2))
        return ("assign", domain, matrix(c, 0, 1), "add", value, False)

    def element_loop(self, names):
        """A scalar loop along an axis. Some have independent trips, and some only look so."""
        trips = max(max(self.shapes[name], default=1) for name in names) - self.pick([0, 2])
        self.loops.append(trips)
        depth = len(self.loops) - 1

        def element(name):
            indices = [self.index(length, None, 1) for length in self.shapes[name]]
            for d, length in enumerate(self.shapes[name]):
                if length >= trips:
                    indices[d] = ("shift", None, (length - trips) * int(self.chance(0.85)), depth)
            return Access(name, tuple(indices))

        arrays = [name for name in names if self.shapes[name]]

        def scalar_block(registers, length, may_branch):
            registers, body = list(registers), []
            for _ in range(length):
                a, b = (element(self.pick(arrays + registers)) for _ in range(2))
                value, roll = (self.pick(["add", "multiply"]), a, ("sin", b)), self.rng.random()
                if roll < 0.25 and may_branch:
                    arms = [
                        scalar_block(registers, self.rng.integers(3), self.chance(0.3))
                        for _ in "ab"
                    ]
                    body.append(("if", a, *arms))
                elif roll < 0.33 and may_branch:
                    self.loops.append(5)
                    body.append(("loop", "static", 5, scalar_block(registers, 2, False), a))
                    self.loops.pop()
                elif roll < 0.45:
                    total = element(self.pick(["s0", "s1"]))
                    body.append(
                        (
                            "assign",
                            (),
                            total,
                            "set",
                            (self.pick(["add", "subtract"]), total, value),
                            False,
                        )
                    )
                elif roll < 0.7:
                    registers.append(f"t{len(self.shapes)}")
                    self.shapes[registers[-1]] = ()
                    body.append(("assign", (), element(registers[-1]), "set", value, False))
                else:
                    body.append(
                        ("assign", (), element(self.pick(arrays + registers)), "set", value, False)
                    )
            return body

        body = scalar_block([], self.rng.integers(1, 6), True)
        self.loops.pop()
        return ("loop", "static", trips, body, None)

    def column_loop(self, names):
        """A loop over the columns of matrices. Some trips are independent, and some look so."""
        matrices = [name for name in names if len(self.shapes[name]) == 2]
        if not matrices:
            return self.assignment(names)
        shape = self.shapes[self.pick(matrices)]
        alike = [name for name in matrices if self.shapes[name] == shape]
        self.loops.append(trips := max(1, shape[1] - self.pick([0, 1])))
        domain, depth, made, body = shape[:1], len(self.loops) - 1, [], []

        def vector():
            if made and self.chance(0.4):
                return self.whole(self.pick(made))
            if self.chance(0.15):
                return self.access(self.pick(names), domain)
            column = ("shift", None, (shape[1] - trips) * int(self.chance(0.9)), depth)
            return Access(self.pick(alike), (("shift", 0, 0, None), column))

        for _ in range(self.rng.integers(1, 5)):
            value, roll = (
                ("multiply", 0.2, ("multiply", vector(), ("sin", vector()))),
                self.rng.random(),
            )
            if roll < 0.5:
                made.append(f"t{len(self.shapes)}")
                self.shapes[made[-1]] = own = self.pick([domain, ()])
                body.append(("assign", own, self.whole(made[-1]), "set", 0.5, False))
                body.append(("assign", domain, self.whole(made[-1]), "add", value, False))
            else:
                target, op = vector(), self.pick(["add", "subtract", "multiply"])
                body.append(("assign", domain, target, "set", (op, target, value), False))
        self.loops.pop()
        return ("loop", "static", trips, body, None)

    def condition(self, names):
        return self.access(self.pick(names), ())

    def block(self, names, length, depth=0):
        names, statements = list(names), []
        for _ in range(length):
            roll = self.rng.random()
            if roll < 0.18 and depth < 3:
                trips = self.pick([1, 2, 3, 5, 5, 17][: 6 - depth])
                kind = self.pick(["static", "static", "counted", "while"])
                self.loops.append(trips)
                body = self.block(names, self.rng.integers(1, 6), depth + 1)
                statements.append(("loop", kind, trips, body, self.condition(names)))
                self.loops.pop()
            elif roll < 0.25 and depth < 3:
                arms = [self.block(names, self.rng.integers(3), depth + 1) for _ in range(2)]
                statements.append(("if", self.condition(names), *arms))
            elif roll < 0.29 and depth < 2:
                statements.append(self.pick([self.element_loop, self.column_loop])(names))
            elif roll < 0.32 and depth < 2:
                statements.append(self.sweep(names))
            elif roll < 0.38 and self.loops:
                statements += self.ragged_chain(names)
            elif roll < 0.5:
                name, statement = self.temporary(names)
                names.append(name)
                statements.append(statement)
            elif roll < 0.56:
                statements += self.rotation(names)
            else:
                is_product = roll < 0.56 + self.products
                statements.append(self.product(names) if is_product else self.assignment(names))
        return statements


def position(index, length, axes, counters, gather, wrap):
    kind, axis, offset, depth = index
    along = 0 if axis is None else axes[axis]
    if kind == "gather":
        return gather(along, length)
    if kind == "roll":
        return wrap(along + offset, length)
    at = (2 if kind == "stride" else 1) * along + offset + (0 if depth is None else counters[depth])
    return length - 1 - at if kind == "flip" else at


class Unstable(Exception):
    """A comparison is too close to call, or the numbers have blown up."""


class Reading:
    def __init__(self, program, arrays, shortfall):
        self.shapes, self.arrays, self.shortfall = program.shapes, arrays, shortfall
        self.counters = []
        self.block(program.body)

    def where(self, access, domain):
        shape = self.shapes[access.buffer]
        array = self.arrays.setdefault(access.buffer, np.zeros(shape, complex))
        lengths = (array.size,) if access.flat else shape
        axes = np.indices(domain)
        at = [
            position(index, length, axes, self.counters, lambda i, n: i * i % n, np.mod)
            for index, length in zip(access.indices, lengths, strict=True)
        ]
        at = np.ravel_multi_index([np.broadcast_to(i, domain) for i in at], lengths) if at else 0
        return array.reshape(-1), np.broadcast_to(at, domain)

    def value(self, e, domain):
        if isinstance(e, float):
            return np.full(domain, e, complex)
        if isinstance(e, Access):
            array, at = self.where(e, domain)
            return array[at]
        x = [self.value(operand, domain) for operand in e[1:]]
        if e[0] == "select":
            return np.where(self.is_positive(x[1] - x[0] + 0.01), x[2], x[3])
        return SMOOTH["multiply" if e[0] == "product" else e[0]](*x)

    @staticmethod
    def is_positive(x):
        if np.any(abs(x.real) < 1e-7):
            raise Unstable
        return x.real > 0

    def store(self, array, at, mode, value):
        if not np.all(abs(value.real) < 1e3) or not np.all(abs(value.imag) < 1e4 * STEP):
            raise Unstable
        if mode == "add":
            np.add.at(array, at, value)
        elif mode == "set":
            for k, v in zip(at.ravel(), value.ravel(), strict=True):
                array[k] = v
        else:
            candidates, owners = np.append(value, array), np.append(at, np.arange(array.size))
            (np.maximum if mode == "max" else np.minimum).at(array, at, value)  # by real part
            gap = candidates - array[owners]
            if np.any((abs(gap.real) < 1e-7) & (abs(gap.imag) > 1e-9 * STEP)):
                raise Unstable  # rounding decides which of these tie

    def block(self, statements):
        for kind, *parts in statements:
            if kind == "assign":
                domain, target, mode, value, is_ragged = parts
                if is_ragged:
                    domain = (*domain[:-1], min(domain[-1], 3 * self.counters[-1]))
                if 0 not in domain:
                    value = np.array(self.value(value, domain))
                    self.store(*self.where(target, domain), mode, value)
            elif kind == "if":
                is_taken = self.is_positive(self.value(parts[0], ()) + 0.01)
                self.block(parts[1] if is_taken else parts[2])
            else:
                how, trips, body, condition = parts
                for trip in range(trips - (self.shortfall if how == "counted" else 0)):
                    self.counters.append(trip)
                    self.block(body)
                    stops = how == "while" and not self.is_positive(self.value(condition, ()) + 0.7)
                    self.counters.pop()
                    if stops:
                        break


class Index:
    """Lets `position` do its arithmetic on the core's expressions."""

    def __init__(self, e):
        self.e = e.e if isinstance(e, Index) else core.affine(e)

    def __add__(self, other):
        return Index(core.apply("add", self.e, Index(other).e))

    def __rmul__(self, factor):
        return Index(core.affine(0, [(factor, self.e)]))

    def __rsub__(self, other):
        return -1 * self + other

    __radd__ = __add__


class Emitter:
    def __init__(self, program):
        self.builder = b = core.Builder("random")
        self.shapes, self.counters = program.shapes, []
        self.buffers = {
            name: core.local(name, "float64", shape) for name, shape in self.shapes.items()
        }
        for name in program.inputs:
            self.copy(self.buffers[name], b.input(name, "float64", self.shapes[name]))
        self.shortfall = core.load(b.input("shortfall", "int64"))
        self.block(program.body)
        for name in program.outputs:
            self.copy(b.result(name, "float64", self.shapes[name]), self.buffers[name])
        self.function = b.finish()

    def copy(self, to, source):
        axes = [core.axis(k) for k in range(len(to.shape))]
        self.builder.assign(to.shape, core.load(to, axes), core.load(source, axes))

    def value(self, e):
        if isinstance(e, float):
            return core.constant(e, "float64")
        if isinstance(e, Access):
            return self.load(e)
        x = [self.value(operand) for operand in e[1:]]
        if e[0] == "select":
            return core.apply(
                "select", self.exceeds(core.apply("subtract", x[1], x[0]), -0.01), *x[2:]
            )
        return core.apply(e[0], *x)

    @staticmethod
    def exceeds(x, limit):
        return core.apply("greater", x, core.constant(limit, "float64"))

    def load(self, access):
        buffer = self.buffers[access.buffer]
        lengths = (int(np.prod(buffer.shape)),) if access.flat else buffer.shape

        def gather(i, length):
            squares = core.table("squares", np.arange(max(400, length)) ** 2 % length)
            return core.load(squares, [Index(i).e])

        def wrap(i, length):
            return core.apply("wrap", Index(i).e, core.affine(length))

        axes = [Index(core.axis(k)) for k in range(3)]
        indices = [
            Index(position(index, length, axes, self.counters, gather, wrap)).e
            for index, length in zip(access.indices, lengths, strict=True)
        ]
        return core.load(buffer, indices)

    def detached(self, statements):
        block = core.Block()
        self.builder.push(block)
        self.block(statements)
        self.builder.pop()
        return block

    def loop(self, how, trips, body, condition):
        b, count, running = self.builder, trips, None
        if how == "counted":
            count = b.value(core.affine(trips, [(-1, self.shortfall)]))
        if how == "while":
            running = core.local("running", "bool")
            b.assign([], core.load(running), core.constant(True, "bool"))
        counter = core.loop_index(trips)
        self.counters.append(Index(core.load(counter)))
        block = self.detached(body)
        if running:
            b.push(block)
            b.assign([], core.load(running), self.exceeds(self.load(condition), -0.7))
            b.pop()
        self.counters.pop()
        b.loop(counter, count, block, running)

    def block(self, statements):
        for kind, *parts in statements:
            if kind == "assign":
                domain, target, mode, value, is_ragged = parts
                if is_ragged:
                    domain = (*domain[:-1], ((3 * self.counters[-1]).e, domain[-1]))
                self.builder.assign(domain, self.load(target), self.value(value), mode)
            elif kind == "if":
                condition = self.builder.value(self.exceeds(self.load(parts[0]), -0.01))
                self.builder.branch(condition, self.detached(parts[1]), self.detached(parts[2]))
            else:
                self.loop(*parts)


def compiled_for(vector_bytes=None, fma=True, **settings):
    """LLVM maps vectors of any width onto the host's."""

    def program(function, **options):
        width, has_fma = vector_bytes or jit.host().vector_bytes, fma and jit.host().fma
        return jit.linked(
            core.Program(function, vector_bytes=width, fma=has_fma, **settings, **options)
        )

    return program


CONFIGURATIONS = {
    "interpreted": core.Program,
    "fused": partial(core.Program, vector_bytes=64),
    "compiled": compiled_for(),
    "threaded": compiled_for(threads=3),
    "pieces": compiled_for(piece_size=40),
    "statements": compiled_for(piece_size=1),
    "threaded-pieces": compiled_for(threads=3, piece_size=40),
    "128-bit": compiled_for(16, fma=False),
    "256-bit": compiled_for(32),
    "512-bit": compiled_for(64),
}


def checkpointing(seed):
    """None, as a budget chooses, or on every loop whatever it saves."""
    if seed % 4 == 0:
        return {}
    if seed % 4 == 1:
        return {"budget": 4 ** (seed % 9), "open_loops": ("none", "outermost", "all")[seed % 3]}
    return {"budget": 0, "forced": (1 + seed // 4 % 2, 1 + seed // 8 % 3)}


@debug.passes(verify=True)
def check(seed, configuration, forward_mode=False, **kind):
    """Raise AssertionError if the core is wrong on this program; return how many runs compared."""
    program = Generator(seed, large=configuration.startswith("threaded"), **kind)
    function = Emitter(program).function
    wrt = [program.inputs.index(name) for name in program.wrt]
    outputs = range(len(program.outputs))
    if forward_mode:
        derived = function.tangent(wrt, outputs)
    else:
        derived = function.adjoint(wrt, outputs, **checkpointing(seed))
    # A fenced arena shares no slots, so a third of the programs keep the usual plan.
    side = SIDES[seed // 3 % 2]
    options = {"fences": side if seed % 3 else "", **({"direct_bytes": 0} if seed % 5 else {})}
    planned = CONFIGURATIONS[configuration](derived, **options)
    arena = core.Arena(planned)
    rng, compared = np.random.default_rng(seed), 0

    def draw(names):
        return {name: fenced(rng.uniform(-1, 1, program.shapes[name]), side) for name in names}

    for shortfall in (1, 0, 6):
        x, v = draw(program.inputs), draw(program.wrt)
        arrays = {name: np.array(a + 1j * STEP * v.get(name, 0)) for name, a in x.items()}
        try:
            Reading(program, arrays, shortfall)
        except Unstable:
            continue
        slopes = [arrays[name].imag / STEP for name in program.outputs]
        inputs = [*x.values(), np.array(shortfall)]
        extra = v if forward_mode else dict.fromkeys(program.outputs)
        assert arena.run(core.FORWARD, [*inputs, *extra.values()]) == 0
        if forward_mode:
            for k, slope in enumerate(slopes, len(outputs)):
                np.testing.assert_allclose(arena.result(k), slope, rtol=1e-7, atol=1e-7)
        for _ in range(0 if forward_mode else 2):  # the second finds the tape as the first left it
            seeds = list(draw(program.outputs).values())
            assert arena.run(core.REVERSE, inputs + seeds) == 0
            got = sum(np.vdot(arena.result(k), a) for k, a in enumerate(v.values(), len(outputs)))
            want = sum(map(np.vdot, seeds, slopes))
            np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-7)
        for k, name in enumerate(program.outputs):
            np.testing.assert_allclose(arena.result(k), arrays[name].real, rtol=1e-8, atol=1e-8)
        if forward_mode:
            check_direct_results(planned, arena, [core.FORWARD], [*inputs, *v.values()], side)
        else:
            check_direct_results(planned, arena, [core.FORWARD, core.REVERSE], inputs + seeds, side)
        compared += 1
    return compared


def check_direct_results(program, arena, entries, inputs, side):
    """Run the latest inputs again, with the results that allow it sent outside the arena."""
    expected = {k: arena.result(k) for k in program.direct_results}
    found = {k: fenced(np.full_like(result, np.nan), side) for k, result in expected.items()}
    for k, destination in found.items():
        arena.redirect(k, destination)
    for entry in entries:
        assert arena.run(entry, inputs) == 0
    arena.restore()
    np.testing.assert_equal(found, expected)


def main(first, count, configurations):
    compared = failed = 0
    kind = {name: name in configurations for name in ("long", "layouts", "products")}
    configurations = [name for name in configurations if name not in kind] or list(CONFIGURATIONS)
    for seed in range(first, first + count):
        for configuration in configurations:
            try:
                compared += check(seed, configuration, seed % 5 == 0, **kind)
            except Exception as error:
                failed += 1
                print(seed, configuration, " ".join(str(error).split())[:200], flush=True)
    print(f"{compared} runs agreed, {failed} programs failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
