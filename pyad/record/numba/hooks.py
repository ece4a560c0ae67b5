"""The hooks that the code of one specialisation calls, and that give it Numba's meaning."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CellType
from typing import Any

import numba
import numpy as np
from numba.core import config, types
from numba.typed import Dict, List

from pyad.record.foreign.untraced_frames import without_source
from pyad.record.hooks import Hooks, Subscripted
from pyad.record.numba import arithmetic, classes, frozen, functions
from pyad.record.numba.arithmetic import Operation
from pyad.record.numba.dispatch import parameters_of, raises
from pyad.record.numba.grids import for_each_index
from pyad.record.numba.inference import Lines
from pyad.record.numba.kernels import Kernels, Specialisation
from pyad.record.numba.syntax import KernelRewriter
from pyad.record.numba.values import (
    ARRAYS,
    boxed,
    cast,
    dtype_for,
    dtype_of,
    in_numpy,
    is_index,
    is_number,
    strong,
    widened,
)
from pyad.record.python import items
from pyad.record.python.operators import FUNCTIONS
from pyad.record.state.context import RecordingContext
from pyad.record.syntax import Site, rewritten
from pyad.tracing import Array
from pyad.tracing.scalars import PYTHON_DTYPES

_CONTAINERS = (types.List, types.ListType, types.DictType)


def run(kernels: Kernels, specialisation: Specialisation, /, *args: Any, **kwargs: Any) -> Any:
    """Follow one call of a specialisation."""
    context, signature = kernels.context, specialisation.typing.signature
    context.budget.call()
    if specialisation.followed is None:
        specialisation.followed = _followed(kernels, specialisation)
    given = parameters_of(specialisation.dispatcher).bind(*args, **kwargs)
    for (name, parameter), kind in zip(
        given.signature.parameters.items(), signature.args, strict=True
    ):
        if name not in given.arguments and parameter.default is not parameter.empty:
            given.arguments[name] = context.external.root(parameter.default, name)
        if name in given.arguments:
            given.arguments[name] = cast(given.arguments[name], kind)
    return cast(specialisation.followed(*given.args, **given.kwargs), signature.return_type)


def _followed(kernels: Kernels, specialisation: Specialisation) -> Callable[..., Any]:
    context, code = kernels.context, specialisation.code
    function, environment = specialisation.dispatcher.py_func, specialisation.environment
    hooks = KernelHooks(kernels, specialisation)
    form = rewritten(code, function.__globals__, staged=context.is_traced, rewriter=KernelRewriter)
    if form:
        cells = {name: CellType(in_numpy(environment.get(name))) for name in code.co_freevars}
        return form.bind(function, cells, hooks.cell)
    dtypes = {dtype_for(kind) for kind in specialisation.typing.types.values()} - {None}
    is_narrow = not dtypes <= set(PYTHON_DTYPES.values())
    if is_narrow or specialisation.dispatcher.locals or functions.differ_from_python(hooks):
        raise context.refusal(
            f"pyad can't follow `{code.co_name}` as Numba runs it, for it can't find the source.",
            "Define the kernel in a file.",
        )
    return without_source(context, frozen.function_in(code, environment, function))


class KernelHooks(Hooks):
    """The hooks of one specialisation, which apply the types that Numba has inferred.

    A variable holds its widest unified type, so that paths merge. Each read casts it back.
    """

    def __init__(self, kernels: Kernels, specialisation: Specialisation) -> None:
        super().__init__(kernels.context)
        self.kernels = kernels
        self.specialisation = specialisation
        self.typing = specialisation.typing
        self.cell = CellType(self)
        self.parallel_range: Any = None
        """What `prange` last gave, if it runs in parallel."""
        self._raises = raises(specialisation.options)
        self._unrounded: dict[int, tuple[Any, Any]] = {}
        """By id, temporary arrays, and their values before they were cast to the array's dtype."""

    # Variables

    def read(self, value: object, name: str, lines: Lines) -> Any:
        kind = self.typing.read(name, lines)
        if isinstance(kind, types.Integer) and is_index(value):
            return value
        return self._noted(cast(value, kind), kind)

    def bound(self, value: object, name: str, lines: Lines) -> Any:
        self._unrounded.clear()
        if binding := self.typing.binding(name, lines):
            return self._noted(widened(cast(value, binding.own), binding.widest), binding.own)
        return value

    def drawn(self, value: object, name: str, lines: Lines) -> Any:
        """The variable of a loop. An index fits its type, and compiles best if left as it is."""
        binding = self.typing.binding(name, lines)
        is_counter = binding and isinstance(binding.own, types.Integer) and is_index(value)
        return value if is_counter else self.bound(value, name, lines)

    def merged(self, value: object, lines: Lines) -> Any:
        return widened(value, self.typing.merged(value, lines))

    def returned(self, value: object) -> Any:
        kind = self.typing.signature.return_type
        return self._noted(cast(value, kind), kind)

    def load_global(self, namespace: dict[str, Any], name: str) -> Any:
        environment = self.specialisation.environment
        return in_numpy(environment[name]) if name in environment else getattr(builtins, name)

    def _noted(self, value: object, kind: types.Type | None) -> Any:
        if isinstance(kind, _CONTAINERS) and isinstance(value, list | dict | List | Dict):
            self.kernels.containers[id(value)] = value, kind
        return value

    # Attributes and items

    def attribute(self, value: object, name: str) -> Any:
        if type(value) is frozen.FrozenModule:
            return in_numpy(getattr(value, name))
        if (kind := classes.class_of(value)) and name in kind.jit_props:
            getter = self.kernels.called(kind.jit_props[name]["get"], (kind,))
            return self.specialised(getter)(value)
        if kind:
            return cast(super().attribute(value, name), kind.struct.get(name))
        if method := functions.method(self, value, name):
            return method
        try:
            return in_numpy(super().attribute(strong(value), name))
        except AttributeError:
            cause = f"pyad can't follow `.{name}`, which only Numba gives this value."
            raise self.context.refusal(cause, "Write it as a function.") from None

    def item(self, container: object, index: object) -> Any:
        with self._within_bounds(container):
            return cast(super().item(container, index), self.item_type(container))

    def items(self, container: object) -> Subscripted:
        def put(context: RecordingContext, _: object, index: object, value: object) -> None:
            if isinstance(container, ARRAYS) and is_number(value):
                value = strong(value, container.dtype)
            with self._within_bounds(container):
                items.put(context, container, index, cast(value, self.item_type(container)))

        return Subscripted(self.context, container, lambda _, c, k: self.item(c, k), put)

    def item_type(self, container: object) -> types.Type | None:
        """The type of the items of a list, or of the values of a dict."""
        _, kind = self.kernels.containers.get(id(container), (None, None))
        return kind.value_type if isinstance(kind, types.DictType) else getattr(kind, "dtype", None)

    @contextmanager
    def _within_bounds(self, container: object) -> Iterator[None]:
        """A failed check leads to a replay, which finds here that Numba would not have raised."""
        try:
            yield
        except IndexError as error:
            option = self.specialisation.options.get("boundscheck")
            is_checked = option if config.BOUNDSCHECK is None else config.BOUNDSCHECK
            if is_checked or type(container) is not np.ndarray:
                raise
            cause = f"Numba does not check bounds, and here {error}."
            raise self.context.refusal(cause, "Keep the index within the array.") from None

    # Operators

    def binary(self, name: str, a: object, b: object) -> Any:
        if name == "matmul" or dtype_of(a) is None or dtype_of(b) is None:
            overload = functions.overloaded(self, FUNCTIONS[name], a, b)
            return overload(a, b) if overload else super().binary(name, a, b)
        return self.elementwise(FUNCTIONS[name], a, b)

    def augmented(self, name: str, a: Any, b: object) -> Any:
        if name == "matmul" or dtype_of(a) is None or dtype_of(b) is None:
            overload = functions.overloaded(self, FUNCTIONS["i" + name], a, b)
            return overload(a, b) if overload else super().augmented(name, a, b)
        if not isinstance(a, ARRAYS):
            return self.elementwise(FUNCTIONS[name], a, b)
        if name != "pow" and arithmetic.keeps_dtype(FUNCTIONS[name], a, b) and not _overlaps(a, b):
            return super().augmented(name, a, strong(b, a.dtype))
        return self.elementwise_into(a, FUNCTIONS[name], a, b)

    def unary(self, name: str, a: object) -> Any:
        if dtype_of(a) is None:
            overload = functions.overloaded(self, FUNCTIONS[name], a)
            return overload(a) if overload else super().unary(name, a)
        return self.elementwise(FUNCTIONS[name], a)

    def elementwise(self, operation: Operation, *operands: Any) -> Any:
        """An operator or a ufunc. Numba fuses those on arrays, and casts only the final result."""
        self.context.locate()
        if not any(isinstance(x, ARRAYS) for x in operands):
            return arithmetic.on_elements(operation, operands, raises=self._raises)
        fused = [self._unrounded.pop(id(x), (x, x))[1] for x in operands]
        exact = arithmetic.on_elements(operation, fused)
        result = strong(exact, arithmetic.array_dtype(operation, operands))
        if result is not exact:
            self._unrounded[id(result)] = result, exact
        return result

    def elementwise_into(self, out: Any, operation: Operation, *operands: Any) -> Any:
        """The same with an `out`. Unlike NumPy, Numba makes no copy of an operand that overlaps."""
        self.context.locate()
        if not any(_overlaps(out, x) for x in operands):
            out[...] = strong(arithmetic.on_elements(operation, operands), out.dtype)
            return out
        arrays = [np.broadcast_to(x, out.shape) if isinstance(x, ARRAYS) else x for x in operands]

        def store(index: tuple[Any, ...]) -> None:
            elements = [x[index] if isinstance(x, ARRAYS) else x for x in arrays]
            out[index] = strong(arithmetic.on_elements(operation, elements), out.dtype)

        for_each_index(self.context, out.shape, store)
        return out

    # Loops, calls and contexts

    def for_loop(self, site: Site, iterable: object, body: Callable[[Any], None]) -> Any:
        with self._running_over(iterable):
            return super().for_loop(site, iterable, body)

    def iterate(self, iterable: object, shape: Any = None) -> Any:
        steps = super().iterate(iterable, shape)

        def in_parallel() -> Iterator[Any]:
            with self._running_over(iterable):
                yield from steps

        return in_parallel() if iterable is self.parallel_range else steps

    @contextmanager
    def _running_over(self, iterable: object) -> Iterator[None]:
        """The body of a parallel loop has NumPy's error model."""
        outer = self._raises
        self._raises = outer and iterable is not self.parallel_range
        try:
            yield
        finally:
            self._raises = outer

    def call(self, function: object) -> Callable[..., Any]:
        return functions.resolve(self, function, super().call)

    def perform(self, function: object) -> Callable[..., Any]:
        return functions.resolve(self, function, super().perform)

    @contextmanager
    def entering(self, manager: object, is_dropped: bool = False) -> Iterator[None]:  # type: ignore[override]
        """The code under `objmode` is Python's. Numba's other contexts only tune."""
        if manager is numba.objmode:
            self.cell.cell_contents = _ObjectModeHooks(self.context)
        try:
            yield
        finally:
            self.cell.cell_contents = self

    def specialised(self, specialisation: Specialisation) -> Callable[..., Any]:
        """What follows a kernel that this one calls."""
        return partial(run, self.kernels, specialisation)


class _ObjectModeHooks(Hooks):
    def read(self, value: object, *facts: object) -> Any:
        return boxed(value)

    bound = drawn = merged = read


def _overlaps(out: Any, operand: object) -> bool:
    """Whether an element of `out` may be another element of `operand`."""
    if operand is out or not isinstance(operand, ARRAYS):
        return False
    if not isinstance(out, Array) or not isinstance(operand, Array):
        return type(out) is type(operand) and np.may_share_memory(out, operand)
    shared = {x.storage for x in out.alternatives} & {x.storage for x in operand.alternatives}
    return bool(shared) and out.identity != operand.identity
