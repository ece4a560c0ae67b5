"""A pure function as two JAX primitives: one for its value, and one for every sweep.

Each sweep is linear in its last operands, and JAX gets reverse mode by transposing those.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from pyad.call.plan.trees import Leaf
from pyad.errors import UnsupportedError
from pyad.interop.jax_host import NO_TOKEN, Host
from pyad.interop.pure import PureFunction, mismatch, with_numeric_leaves
from pyad.interop.sweeps import PUSHFORWARD, Apply, Sweep

_KEPT = frozenset([jax.debug.DebugEffect()])
"""`jax.checkpoint` must not repeat a forward pass, which would read `f`'s other arguments as they
are by then, and would draw anew. It keeps the results of an operation that has an effect, and of
the effects that it allows, this one is public."""


def as_numpy(argument: Any) -> Any:
    """A JAX array's contents as a NumPy array, and anything else as it is."""
    return np.array(argument) if isinstance(argument, jax.Array) else argument


def wrapped(pure: PureFunction) -> Callable[..., Any]:
    if pure.example_value is None:
        raise UnsupportedError(
            f"JAX needs the shapes of the outputs in advance, and `{pure.spec.parameters.function}`"
            " uses the result of an effect.\nRead such data outside the function, and pass it in."
        )
    host = Host(pure)

    def function(*values: object) -> Any:
        arrays = [_array(*operand) for operand in pure.operands(values)]
        _, *outputs = _value.bind(*arrays, host=host, taped=False)
        return with_numeric_leaves(pure.example_value, outputs)

    function.__name__ = function.__qualname__ = pure.spec.parameters.function
    return function


def _array(value: Any, leaf: Leaf, name: str) -> jax.Array:
    array, dtype = jnp.asarray(value), _struct(leaf.layout).dtype
    if (leaf.scalar or array.weak_type) and np.can_cast(array.dtype, dtype, "same_kind"):
        array = array.astype(dtype)
    if (array.shape, array.dtype) != (leaf.layout.shape, dtype):
        raise mismatch(name, leaf, array.shape, array.dtype)
    return array


def _struct(like: Any, batch: tuple[int, ...] = ()) -> jax.ShapeDtypeStruct:
    """Unless JAX has 64-bit types, `f` works in those and JAX sees the 32-bit ones."""
    return jax.ShapeDtypeStruct(batch + like.shape, jax.dtypes.canonicalize_dtype(like.dtype))


def _primitive(
    name: str, describe: Callable[..., tuple[Any, ...]], effects: frozenset[Any]
) -> Primitive:
    """A call of the host. `describe` gives its routine, its results' shapes and its callback."""
    primitive = Primitive(name)
    primitive.multiple_results = True

    def call(is_staged: bool, *arrays: jax.Array, **params: object) -> Sequence[Any]:
        routine, structs, stage = describe(*arrays, **params)

        def callback(*arrays: jax.Array) -> list[np.ndarray]:
            results = routine(*map(np.asarray, arrays))
            return [np.asarray(a, s.dtype) for a, s in zip(results, structs, strict=True)]

        if is_staged:
            return list(stage(callback, structs, *arrays))
        # Where nothing is being compiled, an exception can arrive as itself.
        return [jax.device_put(array, may_alias=True) for array in callback(*arrays)]

    def shapes(*avals: Any, **params: object) -> Any:
        structs = describe(*avals, **params)[1]
        return [jax.core.ShapedArray(s.shape, s.dtype) for s in structs], effects

    def batched(arrays: Sequence[Any], axes: Sequence[int | None], **params: object) -> Any:
        pairs = list(zip(arrays, axes, strict=True))
        count = next(array.shape[axis] for array, axis in pairs if axis is not None)
        if not count:
            members = (jax.typeof(a if axis is None else a.sum(axis)) for a, axis in pairs)
            structs = describe(*members, **params)[1]
            return [jnp.zeros((0, *s.shape), s.dtype) for s in structs], [0] * len(structs)
        moved = (
            jnp.broadcast_to(a, (count, *jnp.shape(a)))
            if axis is None
            else jnp.moveaxis(a, axis, 0)
            for a, axis in pairs
        )
        results = primitive.bind(*moved, **params)
        return results, [0] * len(results)

    primitive.def_impl(functools.partial(call, False))
    primitive.def_effectful_abstract_eval(shapes)
    batching.primitive_batchers[primitive] = batched
    staged = mlir.lower_fun(functools.partial(call, True), multiple_results=True)
    mlir.register_lowering(primitive, staged)
    return primitive


def _describe_value(*arrays: Any, host: Host, taped: bool) -> tuple[Any, ...]:
    batch = host.pure.batch_of(np.shape(arrays[0]))
    structs = [_struct(like, batch) for like in (NO_TOKEN, *host.outputs.values())]
    # Unless it knows of the effects, XLA might drop a use, or merge two.
    stage = io_callback if host.pure.has_effects else jax.pure_callback
    return functools.partial(host.value, taped), structs, stage


def _describe_sweep(token: Any, *_: Any, host: Host, sweep: Sweep) -> tuple[Any, ...]:
    z = [leaf.layout for leaf in host.pure.leaves] * 2**sweep.order
    likes = z if sweep.is_reverse else host.floats.values()
    structs = [_struct(like, token.shape[:-1]) for like in likes]
    return functools.partial(host.sweep, sweep), structs, jax.pure_callback


_value = _primitive("pyad_value", _describe_value, _KEPT)
"""From the leaves of `wrt` to a token and the numeric leaves of the outputs."""
_sweep = _primitive("pyad_sweep", _describe_sweep, frozenset())
"""From a token and a sweep's operands to its results. Complex cotangents are as pyad has them."""


def _at(host: Host, token: jax.Array) -> Apply:
    return lambda sweep, operands: _sweep.bind(token, *operands, host=host, sweep=sweep)


def _value_jvp(arrays: Sequence[Any], tangents: Sequence[Any], *, host: Host, taped: bool) -> Any:
    token, *outputs = results = _value.bind(*arrays, host=host, taped=True)
    found = _at(host, token)(PUSHFORWARD, [*arrays, *_dense(tangents)]) if host.floats else []
    slopes = dict(zip(host.floats, found, strict=True))
    pairs = zip(host.outputs, outputs, strict=True)
    return results, [_zero(token), *(slopes[k] if k in slopes else _zero(y) for k, y in pairs)]


def _sweep_jvp(arrays: Sequence[Any], given: Sequence[Any], *, host: Host, sweep: Sweep) -> Any:
    (token, *operands), tangents = arrays, given[1:]
    apply, point = _at(host, token), sweep.point_count(len(host.pure.leaves))
    results = apply(sweep, operands)
    if all(type(tangent) is ad.Zero for tangent in tangents[:point]):
        return results, apply(sweep, [*operands[:point], *_dense(tangents[point:])])
    if sweep.is_reverse and all(type(tangent) is ad.Zero for tangent in tangents[point:]):
        z, seeds = operands[:point], operands[point:]
        return results, sweep.curvature(apply, z, _dense(tangents[:point]), seeds)
    return results, sweep.tangents(
        apply, operands, _dense(tangents), len(host.pure.leaves), jnp.add
    )


def _sweep_transpose(
    cotangents: Sequence[Any], token: jax.Array, *given: Any, host: Host, sweep: Sweep
) -> list[Any]:
    """JAX's complex cotangents are the conjugates of pyad's."""
    apply, point = _at(host, token), sweep.point_count(len(host.pure.leaves))
    linear = [k for k, operand in enumerate(given) if ad.is_undefined_primal(operand)]
    operands = _dense([ad.Zero(x.aval) if k in linear else x for k, x in enumerate(given)])
    seeds, half = _conjugated(_dense(cotangents)), point // 2
    found: Sequence[Any]
    if linear[0] >= point:
        found = [None] * point + sweep.transposed(apply, operands[:point], seeds)
    elif sweep.is_reverse and sweep.order and half <= linear[0] <= linear[-1] < point:
        # This is a curvature, which is its own transpose. Its other results are not linear.
        lower, z = Sweep(sweep.order - 1, True), operands[:half]
        found = [None] * half + lower.curvature(apply, z, seeds[:half], operands[point:])
    else:
        found = sweep.cotangents(apply, operands, seeds)
    return [None, *(_conjugated([found[k]])[0] if k in linear else None for k in range(len(given)))]


def _zero(array: jax.Array) -> ad.Zero:
    return ad.Zero(jax.typeof(array).to_tangent_aval())


def _dense(arrays: Sequence[Any]) -> list[jax.Array]:
    return [ad.instantiate_zeros(array) for array in arrays]


def _conjugated(arrays: Sequence[Any]) -> list[Any]:
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


ad.primitive_jvps[_value], ad.primitive_jvps[_sweep] = _value_jvp, _sweep_jvp
ad.primitive_transposes[_sweep] = _sweep_transpose
