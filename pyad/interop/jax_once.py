"""A host callback that `jax.checkpoint` never repeats in the backward pass.

A repeat would read `f`'s other arguments as they are by then, and would draw anew. JAX keeps the
results of an operation that has an effect, and of the effects that it allows there, one is public.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

_once = Primitive("pyad_forward")
_once.multiple_results = True
_EFFECTS = frozenset([jax.debug.DebugEffect()])


def run_once(
    stage: Callable[..., Any],
    callback: Callable[..., Any],
    structs: Sequence[jax.ShapeDtypeStruct],
    *arrays: jax.Array,
) -> Any:
    """`stage(callback, structs, *arrays)`, where `stage` is one of JAX's ways to call the host."""
    return _once.bind(*arrays, call=functools.partial(stage, callback, structs), structs=structs)


def _run(
    *arrays: jax.Array, call: Callable[..., Any], structs: Sequence[jax.ShapeDtypeStruct]
) -> Any:
    return call(*arrays)


def _shapes(*_: object, call: Callable[..., Any], structs: Sequence[jax.ShapeDtypeStruct]) -> Any:
    return [jax.core.ShapedArray(struct.shape, struct.dtype) for struct in structs], _EFFECTS


def _one_by_one(arrays: Sequence[Any], axes: Sequence[int | None], **params: object) -> Any:
    pairs = enumerate(zip(arrays, axes, strict=True))
    mapped = {
        k: jax.numpy.moveaxis(array, axis, 0) for k, (array, axis) in pairs if axis is not None
    }

    def member(rows: dict[int, Any]) -> Any:
        return _once.bind(*(rows.get(k, array) for k, array in enumerate(arrays)), **params)

    results = jax.lax.map(member, mapped)
    return results, [0] * len(results)


_once.def_impl(_run)
_once.def_effectful_abstract_eval(_shapes)
batching.primitive_batchers[_once] = _one_by_one
mlir.register_lowering(_once, mlir.lower_fun(_run, multiple_results=True))
