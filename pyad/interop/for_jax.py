"""A pure function as JAX callbacks with custom pullbacks: one for its value, one for every sweep.

Only arrays pass from a compiled forward pass to its backward pass, so a `SavedForward` travels as
a *token*: the number of its `ForwardInputs`, and its serial.
"""

import functools
import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

from pyad.call.plan.trees import Leaf
from pyad.call.run.saved_forward import ForwardInputs, SavedForward
from pyad.errors import PreparationMismatchError, UnsupportedError
from pyad.interop.jax_once import run_once
from pyad.interop.pure import PureFunction, mismatch, numeric_leaves, with_numeric_leaves
from pyad.interop.sweeps import Sweep

MOST_INPUT_BYTES = 2**28
"""JAX never says when it is done with a token, so past this the oldest inputs are dropped."""

_TOKEN = jax.ShapeDtypeStruct((4,), np.uint32)  # two 64-bit numbers, whether or not JAX has those


_pure_callback = functools.partial(jax.pure_callback, vmap_method="sequential")


def as_numpy(argument: Any) -> Any:
    """A JAX array's contents as a NumPy array, and anything else as it is."""
    return np.array(argument) if isinstance(argument, jax.Array) else argument


def wrapped(pure: PureFunction) -> Callable[..., Any]:
    if pure.example_value is None:
        raise UnsupportedError(
            f"JAX needs the shapes of the outputs in advance, and `{pure.spec.parameters.function}`"
            " uses the result of an effect.\nRead such data outside the function, and pass it in."
        )
    host = _Host(pure)

    def function(*values: object) -> Any:
        arrays = [_array(*operand) for operand in pure.operands(values)]
        _, *outputs = _value(host, False, arrays)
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


def _struct(like: Any) -> jax.ShapeDtypeStruct:
    """Unless JAX has 64-bit types, `f` works in those and JAX sees the 32-bit ones."""
    return jax.ShapeDtypeStruct(like.shape, jax.dtypes.canonicalize_dtype(like.dtype))


class _Tokens:
    """A registry of saved sweeps. They share inputs unless `f` has effects or reads changes."""

    def __init__(self) -> None:
        self._numbers: weakref.WeakKeyDictionary[ForwardInputs, int] = weakref.WeakKeyDictionary()
        self._held: OrderedDict[int, ForwardInputs] = OrderedDict()
        self._count, self._bytes = itertools.count(1), 0

    def token(self, saved: SavedForward) -> np.ndarray:
        forward_inputs = saved.forward_inputs
        if self._numbers.get(forward_inputs) not in self._held:
            number = self._numbers[forward_inputs] = next(self._count)
            self._held[number] = forward_inputs
            self._bytes += forward_inputs.own_bytes
            while self._bytes > MOST_INPUT_BYTES and len(self._held) > 8:
                self._bytes -= self._held.popitem(last=False)[1].own_bytes
        self._held.move_to_end(self._numbers[forward_inputs])
        return np.array([self._numbers[forward_inputs], saved.serial], np.uint64).view(np.uint32)

    def saved(self, token: jax.Array) -> SavedForward:
        number, serial = np.array(token).view(np.uint64).tolist()
        if number not in self._held:
            raise UnsupportedError(
                "pyad no longer has the random draws or the other arguments of this forward pass, "
                "for too many others have come since.\nPass what changes from use to use in `wrt`."
            )
        return SavedForward(self._held[number], serial)


class _Host:
    """The host callbacks. They take and give arrays of the dtypes that JAX has."""

    def __init__(self, pure: PureFunction) -> None:
        self.pure, self._tokens = pure, _Tokens()
        self.outputs = numeric_leaves(pure.example_value)
        self.floats = {k: a for k, a in self.outputs.items() if a.dtype.kind in "fc"}

    def value(self, taped: bool, *arrays: jax.Array) -> list[np.ndarray]:
        saved, value = self.pure.run(arrays, taped=taped)
        found = numeric_leaves(value)
        if found.keys() != self.outputs.keys() or not all(
            found[k].shape == a.shape and np.can_cast(found[k].dtype, a.dtype, "same_kind")
            for k, a in self.outputs.items()
        ):
            raise PreparationMismatchError(
                f"The outputs of `{self.pure.spec.parameters.function}` have changed their shapes "
                "or dtypes, which JAX holds fixed.\nReturn or fill arrays of a fixed shape."
            )
        token = self._tokens.token(saved) if taped else np.zeros(_TOKEN.shape, _TOKEN.dtype)
        return [token, *(found[label] for label in self.outputs)]

    def sweep(self, sweep: Sweep, token: jax.Array, *operands: jax.Array) -> list[Any]:
        saved, leaves = self._tokens.saved(token), self.pure.leaves * 2**sweep.order
        z = [np.asarray(a, leaf.layout.dtype) for a, leaf in zip(operands, leaves, strict=False)]
        # A branch may have given an int in place of a float, and that has no derivative.
        outputs = {leaf.label: leaf.layout for leaf in saved.forward_inputs.variant.outputs.leaves}
        if sweep.is_reverse:
            seeds = dict(zip(self.floats, operands[len(z) :], strict=True))
            z += [np.asarray(seeds[label], layout.dtype) for label, layout in outputs.items()]
            return self.pure.sweep(sweep, saved, z)
        tangents = dict(zip(outputs, self.pure.sweep(sweep, saved, z), strict=True))
        return [tangents.get(label, zeros) for label, zeros in self.floats.items()]


def _call(
    stage: Callable[..., Any],
    routine: Callable[..., Any],
    likes: Sequence[Any],
    arrays: Sequence[Any],
) -> list[jax.Array]:
    """The results of `routine(*arrays)`. Under a transform, `stage` puts it in the program."""
    structs = tuple(_struct(like) for like in likes)

    def callback(*arrays: jax.Array) -> tuple[np.ndarray, ...]:
        return tuple(np.asarray(a, s.dtype) for a, s in zip(routine(*arrays), structs, strict=True))

    # Where nothing is being traced, an exception can arrive as itself.
    if not any(isinstance(array, jax.core.Tracer) for array in (jax.lax.neg(0), *arrays)):
        return [jax.device_put(array, may_alias=True) for array in callback(*arrays)]
    return list(stage(callback, structs, *arrays))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _value(host: _Host, taped: bool, arrays: list[Any]) -> list[jax.Array]:
    """A token, and the numeric leaves of the outputs."""
    routine, likes = functools.partial(host.value, taped), [_TOKEN, *host.outputs.values()]
    # Unless it knows of the effects, XLA might drop a use, or merge two.
    stage = io_callback if host.pure.has_effects else _pure_callback
    return _call(functools.partial(run_once, stage), routine, likes, arrays)


def _value_forward(host: _Host, taped: bool, arrays: list[Any]) -> Any:
    results = _value(host, True, arrays)
    return results, (results[0], arrays)


def _value_backward(
    host: _Host, taped: bool, kept: tuple[jax.Array, list[jax.Array]], cotangents: list[Any]
) -> Any:
    seeds = [c for k, c in zip(host.outputs, cotangents[1:], strict=True) if k in host.floats]
    return _sweep_backward(host, Sweep(), kept, seeds)[1:]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _sweep(host: _Host, sweep: Sweep, token: jax.Array, operands: list[Any]) -> list[jax.Array]:
    z = [leaf.layout for leaf in host.pure.leaves] * 2**sweep.order
    likes = z if sweep.is_reverse else list(host.floats.values())
    return _call(_pure_callback, functools.partial(host.sweep, sweep), likes, [token, *operands])


def _sweep_forward(host: _Host, sweep: Sweep, token: jax.Array, operands: list[Any]) -> Any:
    return _sweep(host, sweep, token, operands), (token, operands)


def _sweep_backward(
    host: _Host, sweep: Sweep, kept: tuple[jax.Array, list[jax.Array]], seeds: list[Any]
) -> Any:
    """JAX's complex cotangents are the conjugates of pyad's."""
    token, operands = kept

    def apply(other: Sweep, operands: Sequence[Any]) -> list[jax.Array]:
        return _sweep(host, other, token, list(operands))

    return None, _conjugated(sweep.cotangents(apply, operands, _conjugated(seeds)))


def _conjugated(arrays: Sequence[Any]) -> list[Any]:
    return [jnp.conj(array) if jnp.iscomplexobj(array) else array for array in arrays]


_value.defvjp(_value_forward, _value_backward)
_sweep.defvjp(_sweep_forward, _sweep_backward)
