"""A NumPy reading of a generated program, which shares no code with the core."""

import numpy as np
from ir_generator import SMOOTH, Access, position

STEP = 1e-100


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
