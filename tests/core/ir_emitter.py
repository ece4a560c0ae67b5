"""A generated program as a function in the core's IR."""

import numpy as np
from ir_generator import Access, position

from pyad import _core as core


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
