"""Traced arrays, and the primitives that read, write and make them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from pyad import _core
from pyad._core import Block, Expr
from pyad.errors import MutationError
from pyad.tracing.elements import (
    DType,
    Element,
    Index,
    Pair,
    axes,
    convert,
    core_name,
    from_parts,
    literal,
    op,
    parts,
    real,
    select,
)
from pyad.tracing.registry import SETTERS
from pyad.tracing.scalars import Scalar
from pyad.tracing.storage import Storage
from pyad.tracing.trace import Mode, UnknownLayout, current, unsupported
from pyad.tracing.tracer import Container
from pyad.tracing.views import Dim, Extent, View, bound_of, dense_view, domain_of

_T = TypeVar("_T")
_set = object.__setattr__


class Array(Container):
    """The tracer of an `ndarray`: the elements of `storage` that `layout` reaches."""

    __slots__ = ("__weakref__", "dims", "dtype", "layout", "owner", "storage", "writable")

    pytype = np.ndarray
    storage: Storage
    layout: View
    dims: tuple[Dim, ...]
    writable: bool

    def __init__(self, storage: Storage, layout: View, dtype: DType, writable: bool = True) -> None:
        _set(self, "owner", storage.owner)
        _set(self, "storage", storage)
        _set(self, "layout", layout)
        _set(self, "dims", layout.dims)
        _set(self, "dtype", dtype)
        _set(self, "writable", writable)

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if name not in SETTERS:
            raise unsupported(f"assigning to the attribute `{name}` of an array")
        SETTERS[name](self, value)

    @property
    def identity(self) -> Hashable:
        """Equal for arrays that are the same view of the same memory."""
        return self.storage, self.layout, self.dtype, self.writable

    @property
    def alternatives(self) -> tuple[Array, ...]:
        """The plain arrays that this one may be."""
        return (self,)

    @property
    def unknown_layout(self) -> UnknownLayout | None:
        """Why NumPy's strides may differ from those in `layout`, if they may."""
        unknown_layouts = self.owner.unknown_layouts
        found = (unknown_layouts.get(plain.storage.buffer) for plain in self.alternatives)
        return next(filter(None, found), None) if unknown_layouts else None

    def inherit_unknown_layout(self, sources: Iterable[_core.Buffer]) -> None:
        """NumPy may give this new array the order of axes that one of those has."""
        unknown_layouts = self.owner.unknown_layouts
        unknown = next(
            (unknown_layouts[source] for source in sources if source in unknown_layouts), None
        )
        if unknown and len(self.layout.long_axes()) > 1:
            unknown_layouts[self.storage.buffer] = unknown

    def viewed(
        self,
        change: Callable[[View], View],
        dtype: DType | None = None,
        *,
        writable: bool = True,
    ) -> Array:
        """Another view of the same memory."""
        dtype = self.dtype if dtype is None else dtype
        return Array(self.storage, change(self.layout), dtype, writable and self.writable)

    def become(self, view: Array) -> None:
        """Change this very object into another view of its storage."""
        _set(self, "layout", view.layout)
        _set(self, "dims", view.dims)
        _set(self, "writable", view.writable)

    def element(self, indices: Sequence[Index]) -> Element:
        """The element at `indices`, which are in range, as of the statement that uses it."""
        self.storage.before_read()
        if self.owner.on_access is not None:
            self.owner.on_access(self, False)
        return self._address(indices)

    def store(
        self, dims: Sequence[Dim], indices: Sequence[Index], value: Element, mode: Mode = "set"
    ) -> None:
        """Store `value`, which has this dtype, at `indices`, over the domain `dims`."""
        if not self.writable and self.storage.protection is None:
            cause = "The function writes to a read-only view: assignment destination is read-only."
            raise MutationError(self.owner.explain(cause, "Write to a copy of it."))
        self.storage.before_write()
        if self.owner.on_access is not None:
            self.owner.on_access(self, True)
        if isinstance(value, Pair) and self.storage.buffer in value.imag.buffers:
            # Both parts must be computed before either is stored.
            value = compute(dims, self.dtype, value).element(axes(len(dims)))
        self._emit(dims, indices, value, mode)

    def overwrite(self, value: Element, mode: Mode = "set") -> None:
        """Store `value`, an expression in this array's own axes, at every element."""
        self.store(*self._in_memory_order(value), mode)

    def initialize(self, value: Element) -> Array:
        """As `overwrite`, for new memory that nothing else has seen."""
        self._emit(*self._in_memory_order(value), "set")
        return self

    def assign_from(self, source: Array) -> None:
        """Copy an array of the same dims."""
        self.overwrite(convert(source.element(axes(len(self.dims))), self.dtype))

    def add_in_order(
        self, dims: Sequence[Dim], indices: Sequence[Index], term: Expr, run: int
    ) -> None:
        """Sum real floats into new memory. `Builder.assign` says what `run` is."""
        self.owner.assign(domain_of(dims), real(self._address(indices)), term, "add", run)

    def remembered(self, purpose: Hashable, make: Callable[[], _T]) -> _T:
        """`make()`, or what it last gave for this view, if nothing can have written it since."""
        if isinstance(self, Choice):
            return make()
        value: _T | None = self.recalled(purpose)
        if value is None:
            value = self.storage.notes[self._note(purpose)] = make()
        return value

    def recalled(self, purpose: Hashable) -> Any:
        """What `remembered` would give without making it, or `None`."""
        if not self.storage.notes or isinstance(self, Choice):
            return None
        if self.owner.on_access is not None:
            self.owner.on_access(self, False)  # a note is only as good as the contents
        return self.storage.notes.get(self._note(purpose))

    def _note(self, purpose: Hashable) -> Hashable:
        # Outside the region that made a note, later trips may have written the array.
        # The key leaves out the storage, which a cycle would keep until the next collection.
        regions = self.owner.regions
        return purpose, self.layout, self.dtype, self.writable, regions[-1] if regions else None

    def _address(self, indices: Sequence[Index]) -> Element:
        buffer = self.storage.buffer
        place = _core.load(buffer, self.layout.locate(indices))
        if self.dtype.kind != "c":
            return place
        return Pair(place, _core.load(buffer, self.layout.imaginary().locate(indices)))

    def _emit(
        self, dims: Sequence[Dim], indices: Sequence[Index], value: Element, mode: Mode
    ) -> None:
        domain, target = domain_of(dims), self._address(indices)
        if isinstance(target, Pair):
            for place, part in zip(target, parts(value), strict=True):
                self.owner.assign(domain, place, part, mode)
        else:
            self.owner.assign(domain, target, real(value), mode)

    def _in_memory_order(self, value: Element) -> tuple[Sequence[Dim], Sequence[Index], Element]:
        """A domain over this array whose last axis is the one with the smallest stride."""
        rank = len(self.dims)
        order = self.layout.memory_order() if rank > 1 else []
        if order == sorted(order):
            return self.dims, axes(rank), value
        indices = [_core.axis(order.index(k)) for k in range(rank)]
        value = from_parts([_core.substitute_axes(part, indices) for part in parts(value)])
        return [self.dims[k] for k in order], indices, value


class Choice(Array):
    """The tracer of `options[selector]`, for a selector that is known only at run time.

    `storage` and `layout` are those of the first option.
    """

    __slots__ = ("options", "selector")

    selector: Scalar
    options: tuple[Array, ...]

    def __init__(self, selector: Scalar, options: Sequence[Array]) -> None:
        first = options[0]
        super().__init__(first.storage, first.layout, first.dtype, first.writable)
        _set(self, "selector", selector)
        _set(self, "options", tuple(options))

    @property
    def identity(self) -> Hashable:
        return self.selector.expr, tuple(option.identity for option in self.options)

    @property
    def alternatives(self) -> tuple[Array, ...]:
        return tuple(plain for option in self.options for plain in option.alternatives)

    def viewed(
        self,
        change: Callable[[View], View],
        dtype: DType | None = None,
        *,
        writable: bool = True,
    ) -> Array:
        return Choice(
            self.selector, [x.viewed(change, dtype, writable=writable) for x in self.options]
        )

    def element(self, indices: Sequence[Index]) -> Element:
        value = self.options[-1].element(indices)
        for k in reversed(range(len(self.options) - 1)):
            value = select(self._is(k), self.options[k].element(indices), value)
        return value

    def store(
        self, dims: Sequence[Dim], indices: Sequence[Index], value: Element, mode: Mode = "set"
    ) -> None:
        for k, option in enumerate(self.options):
            with self.owner.region() as chosen:
                option.store(dims, indices, value, mode)
            self.owner.builder.branch(self._is(k), chosen, Block())

    def _is(self, k: int) -> Expr:
        return op("equal", real(convert(self.selector.expr, np.dtype(np.int64))), k)


def choose(selector: Scalar, options: Sequence[Array]) -> Array:
    """`options[selector]`, where all have one shape and dtype. A bool selects as 0 or 1."""
    if selector.known is not None:
        return options[int(selector.known)]
    if all(option.identity == options[0].identity for option in options):
        return options[0]
    return Choice(selector, options)


def allocate(
    dims: Sequence[Dim], dtype: DType, order: Sequence[int] | None = None, name: str = "t"
) -> Array:
    """A new array, to be written before it is read. `order` lists its axes, outermost first."""
    trace = current()
    order = range(len(dims)) if order is None else order
    pairs = dtype.kind == "c"
    shape = [bound_of(dims[k]) for k in order] + [2] * pairs
    storage = Storage(trace, _core.local(name, core_name(dtype), shape), name, trace.depth)
    storage.has_slack = len(dims) > 1 and any(isinstance(dims[k], Extent) for k in order[1:])
    return Array(storage, dense_view(tuple(dims), tuple(order), dtype.itemsize, pairs=pairs), dtype)


def allocate_like(array: Array, name: str = "t") -> Array:
    """As `allocate`, with the dims, dtype and order of axes that `array` has."""
    return allocate(array.dims, array.dtype, array.layout.memory_order(), name)


def compute(
    dims: Sequence[Dim], dtype: DType, value: Element, order: Sequence[int] | None = None
) -> Array:
    """A new array that holds `value`, an expression of that dtype in the array's axes."""
    array = allocate(dims, dtype, order).initialize(value)
    if array.owner.unknown_layouts:
        array.inherit_unknown_layout(buffer for part in parts(value) for buffer in part.buffers)
    return array


def version_of(value: object) -> int:
    """A number that grows with each write to the memory of an array. 0 for anything else."""
    return sum(x.storage.version for x in value.alternatives) if isinstance(value, Array) else 0


def real_form(contents: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The same memory as the core sees it: complex data has a last dimension of 2."""
    return contents[..., None].view(contents.real.dtype) if contents.dtype.kind == "c" else contents


def constant(contents: npt.NDArray[Any]) -> Array:
    """A new, writable array that holds `contents` in every run."""
    order = sorted(range(contents.ndim), key=lambda k: -abs(contents.strides[k]))
    array = allocate(contents.shape, contents.dtype, order, "constant")
    dense = np.array(contents.transpose(order), order="C")
    if dense.size and dense.tobytes() == dense.flat[0].tobytes() * dense.size:
        array.initialize(literal(dense.flat[0], dense.dtype))
    else:
        array.storage.copy_from(_core.table("table", real_form(dense)))
    array.storage.known = real_form(dense)
    return array
