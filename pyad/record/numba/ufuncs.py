"""Ufuncs from `numba.vectorize` and `numba.guvectorize`: a staged loop around their kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numba.core import types
from numba.core.typing import Signature
from numba.np.numpy_support import from_dtype
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.sigparse import parse_signature

from pyad.library.base.operands import check_cast
from pyad.record.numba.grids import for_each_index
from pyad.record.numba.kernels import Kernels, Specialisation
from pyad.record.numba.values import ARRAYS, dtype_for, dtype_of, is_number, strong
from pyad.tracing import Array, Scalar
from pyad.tracing.subclass_arrays import subclass_arrays_in

Runner: TypeAlias = Callable[[Specialisation], Callable[..., Any]]
"""Gives what follows a specialisation."""


def call(
    kernels: Kernels, ufunc: Any, runner: Runner, in_kernel: bool, /, *args: Any, **options: Any
) -> Any:
    """`ufunc(*args, **options)`."""
    context, numpy = kernels.context, kernels.context.hooks.call
    context.locate()
    if subclass_arrays_in((args, options)):
        cause = f"pyad can't follow `{ufunc.__name__}` of an instance of a subclass of arrays."
        raise context.refusal(cause, "Pass it a plain array, such as np.asarray gives.")
    is_general = isinstance(ufunc, GUFunc)
    cores = parse_signature(ufunc.gufunc_builder.signature) if is_general else None
    count = len(cores[0]) if cores else ufunc.nin
    out = options.pop("out", args[count:])
    if options:
        cause = f"pyad can't follow `{ufunc.__name__}` with `{next(iter(options))}=`."
        raise context.refusal(cause, "Cast or transpose the arrays instead.")
    outs = [x for x in (out if type(out) is tuple else (out,)) if x is not None]
    inputs = [x if dtype_of(x) is not None else numpy(np.asarray)(x) for x in args[:count]]
    if cores:
        return _general(kernels, ufunc, runner, cores, inputs, outs)
    found = _loop(kernels, ufunc, inputs, in_kernel)
    element, dtype = runner(found), dtype_for(found.typing.signature.return_type)
    if all(map(is_number, inputs)) and not outs:
        return strong(element(*inputs))
    arrays = numpy(np.broadcast_arrays)(*inputs, *outs)[:count]
    models = [x for x in inputs if isinstance(x, ARRAYS) and x.ndim == arrays[0].ndim]
    is_fortran = bool(models) and all(_is_fortran(x) for x in models)
    result = numpy(np.empty)(arrays[0].shape, dtype, order="F" if is_fortran else "C")

    def store(index: tuple[Any, ...]) -> None:
        result[index] = element(*(x[index] for x in arrays))

    for_each_index(context, result.shape, store)
    if not outs:
        return result if result.ndim else result[()]
    numpy(np.copyto)(outs[0], result, casting="unsafe" if in_kernel else "same_kind")
    return outs[0]


def accumulate(
    kernels: Kernels, ufunc: DUFunc, runner: Runner, /, array: Any, axis: int = 0
) -> Any:
    """`ufunc.accumulate(array, axis)`."""
    numpy = kernels.context.hooks.call
    array = numpy(np.asarray)(array)
    found = _loop(kernels, ufunc, [array, array], in_kernel=False)
    element, result = runner(found), array.astype(dtype_for(found.typing.signature.return_type))
    rows = numpy(np.moveaxis)(result, axis, 0)
    earlier, later = rows[:-1], rows[1:]

    def store(index: tuple[Any, ...]) -> None:
        later[index] = element(earlier[index], later[index])

    for_each_index(kernels.context, later.shape, store)
    return result


def reduce(
    kernels: Kernels,
    ufunc: DUFunc,
    runner: Runner,
    /,
    array: Any,
    axis: int | None = 0,
    *,
    keepdims: bool = False,
    initial: object = None,
) -> Any:
    """`ufunc.reduce(array, axis)`."""
    numpy = kernels.context.hooks.call
    array = numpy(np.asarray)(array)
    rows = array.ravel("K") if axis is None else numpy(np.moveaxis)(array, axis, 0)
    if (start := ufunc.identity if initial is None else initial) is not None:
        first = numpy(np.full)((1, *rows.shape[1:]), start, rows.dtype)
        rows = numpy(np.concatenate)((first, rows))
    result = accumulate(kernels, ufunc, runner, rows)[-1]
    kept = tuple(range(array.ndim)) if axis is None else axis
    return numpy(np.expand_dims)(result, kept) if keepdims else result


def outer(kernels: Kernels, ufunc: DUFunc, runner: Runner, /, a: Any, b: Any) -> Any:
    """`ufunc.outer(a, b)`."""
    a, b = map(kernels.context.hooks.call(np.asarray), (a, b))
    return call(kernels, ufunc, runner, False, a[(..., *[None] * b.ndim)], b)


def _general(
    kernels: Kernels, ufunc: GUFunc, runner: Runner, cores: Any, inputs: list[Any], outs: list[Any]
) -> Any:
    numpy = kernels.context.hooks.call
    found = _loop(kernels, ufunc, [*inputs, *outs * ufunc.is_dynamic], in_kernel=False)
    kinds = found.typing.signature.args
    arrays = [
        numpy(np.asarray)(strong(x, dtype_for(k))) for x, k in zip(inputs, kinds, strict=False)
    ]
    sizes: dict[str, Any] = {}
    batches = []
    for array, core in zip([*arrays, *outs], [*cores[0], *cores[1]], strict=False):
        rank = array.ndim - len(core)
        batches.append(array.shape[:rank])
        for name, size in zip(core, array.shape[rank:], strict=False):
            if rank < 0 or sizes.setdefault(name, size) != size:
                raise ValueError(f"{ufunc.__name__}: the core dimension {name} does not match")
    batch = numpy(np.broadcast_shapes)(*batches)
    shapes = [(*batch, *(sizes[name] for name in core)) for core in (*cores[0], *cores[1])]
    arrays = [
        x if x.shape == shape else numpy(np.broadcast_to)(x, shape)
        for x, shape in zip(arrays, shapes, strict=False)
    ]
    dtypes = [dtype_for(kind) for kind in kinds[len(inputs) :]]
    results = [strong(x, dtype) for x, dtype in zip(outs, dtypes, strict=False)] or [
        numpy(np.empty)(shape, dtype)
        for shape, dtype in zip(shapes[len(inputs) :], dtypes, strict=True)
    ]
    # A kernel takes a number that it writes as an array of one element.
    operands = [
        x[..., None] if isinstance(kind, types.Array) and x.ndim == len(batch) else x
        for x, kind in zip([*arrays, *results], kinds, strict=True)
    ]
    kernel = runner(found)
    for_each_index(kernels.context, batch, lambda index: kernel(*(x[index] for x in operands)))
    for target, result in zip(outs, results, strict=False):
        if target is not result:
            check_cast(result.dtype, target.dtype, "same_kind")
            target[...] = result
    returned = outs or [x if x.ndim else x[()] for x in results]
    return returned[0] if len(returned) == 1 else tuple(returned)


def _loop(
    kernels: Kernels, ufunc: DUFunc | GUFunc, operands: Sequence[Any], in_kernel: bool
) -> Specialisation:
    """The specialisation that a ufunc runs on these operands."""
    dtypes: list[Any] = [dtype_of(x) for x in operands]
    dispatcher = ufunc._dispatcher
    if in_kernel:
        kinds = tuple(map(from_dtype, dtypes))
        found = ufunc.find_ewise_function(kinds)[0] or Signature(None, kinds, None)
        return kernels.specialise(dispatcher, lambda: found)
    pytypes = [x.pytype if type(x) is Scalar else type(x) for x in operands]
    keys = [t if t in (int, float, complex) else d for t, d in zip(pytypes, dtypes, strict=True)]
    added = kernels.loops.setdefault(ufunc, list(kernels.defined.get(dispatcher, ())))
    select = partial(_selected, ufunc, tuple(added), keys, bool(kernels.defined.get(dispatcher)))
    if (signature := select()) not in added:
        added.append(signature)
    return kernels.specialise(dispatcher, select)


def _selected(
    ufunc: DUFunc | GUFunc, added: Sequence[Signature], keys: list[Any], is_closed: bool
) -> Signature:
    """The first loop that the operands can be cast to. If there is none, Numba adds their own."""
    existing, real = [c.signature for c in ufunc._dispatcher.overloads.values()], ufunc.ufunc
    if ufunc._frozen:
        resolved = real.resolve_dtypes((*keys[: real.nin], *[None] * real.nout))[: real.nin]
        return next(s for s in existing if _dtypes(s)[: real.nin] == resolved)
    has_arrays = not all(isinstance(key, type) for key in keys)
    given = [
        (key(0) if has_arrays else np.dtype(key)) if isinstance(key, type) else key for key in keys
    ]
    for signature in (*existing, *added):
        pairs = zip(given, _dtypes(signature), strict=False)
        if all(np.result_type(key, dtype) == dtype for key, dtype in pairs):
            return signature
    if is_closed:
        raise TypeError(f"ufunc '{ufunc.__name__}' not supported for the input types")
    kinds = [from_dtype(np.dtype(key)) for key in keys]
    if isinstance(ufunc, GUFunc):
        return ufunc._get_function_type(*kinds)
    return Signature(None, tuple(kinds), None)


def _dtypes(signature: Signature) -> tuple[Any, ...]:
    return tuple(map(dtype_for, signature.args))


def _is_fortran(array: Array | np.ndarray) -> bool:
    if isinstance(array, np.ndarray):
        return bool(array.flags.fnc)
    return bool(array.layout.long_axes() != sorted(array.layout.long_axes()))
