"""Random programs as plain data, and what their indices mean."""

from dataclasses import dataclass

import numpy as np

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
