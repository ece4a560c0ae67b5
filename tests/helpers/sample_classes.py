"""Classes with overloads, inheritance and descriptors, for the recorder to follow and guard."""

import abc
import functools
import math

import numpy as np

TABLE = np.linspace(1.0, 2.0, 5)


class Vector:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        return Vector(self.a + other.a, self.b + other.b)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, k):
        return Vector(self.a * k * TABLE[1], self.b * k)

    __rmul__ = __mul__

    def __neg__(self):
        return -1 * self

    def __iadd__(self, other):
        self.a += other.a
        return self

    def __abs__(self):
        return math.hypot(self.a, self.b)

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __gt__(self, other):
        return other < self

    def __iter__(self):
        yield self.a
        yield self.b

    def __getitem__(self, k):
        return (self.a, self.b)[k]

    def __len__(self):
        return 2

    def __call__(self, t):
        return self.a + t * self.b


class Base(abc.ABC):
    scale = 2.0
    weights = np.arange(5.0)

    def __init__(self, gain):
        self.__secret = gain
        self._level = 0.0

    @abc.abstractmethod
    def response(self, x):
        return self.__secret * x

    @property
    def level(self):
        return self._level * self.scale

    @level.setter
    def level(self, value):
        self._level = value**2

    @staticmethod
    def double(x):
        return 2 * x

    @classmethod
    def make(cls, gain):
        return cls(gain)

    @functools.cached_property
    def cached(self):
        return self.weights * self.__secret


class Derived(Base):
    def response(self, x):
        for _ in range(2):
            x = super().response(x) + self.level
        return x

    def __getattr__(self, name):
        if name == "extra":
            return self.double(self.level)
        raise AttributeError(name)
