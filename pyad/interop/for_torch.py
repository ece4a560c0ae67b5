"""A pure function as PyTorch autograd functions: one for its value, and one for every sweep."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pyad.call.point import Point
from pyad.call.trees import Leaf
from pyad.errors import UnsupportedError
from pyad.interop.pure import PureFunction, mismatch, numeric_leaves, with_numeric_leaves
from pyad.interop.sweeps import Apply, Sweep


def as_numpy(argument: Any) -> Any:
    """A tensor's own memory as an array, and anything else as it is."""
    return argument.numpy(force=True) if isinstance(argument, torch.Tensor) else argument


def wrapped(pure: PureFunction) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        tensors = [_tensor(*operand) for operand in pure.operands(values)]
        use = _Use(pure, torch.is_grad_enabled() and any(t.requires_grad for t in tensors))
        _, *outputs = _Value.apply(use, *tensors)
        value, use.value = use.value, None
        return with_numeric_leaves(value, outputs)

    function.__name__ = function.__qualname__ = pure.task.parameters.function
    return function


def _tensor(value: Any, leaf: Leaf, name: str) -> torch.Tensor:
    dtype = getattr(torch, leaf.layout.dtype.name)
    tensor = value if isinstance(value, torch.Tensor) else torch.tensor(np.asarray(value))
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"`{name}` is on {tensor.device}. Move it with .cpu().")
    if leaf.scalar and torch.can_cast(tensor.dtype, dtype):  # a number has no width to insist on
        tensor = tensor.to(dtype)
    if (tensor.shape, tensor.dtype) != (leaf.layout.shape, dtype):
        raise mismatch(name, leaf, tensor.shape, tensor.dtype)
    return tensor


class _Use:
    """One use in a graph, which keeps it alive. Under `vmap` it has a point for each element.

    A *token* is a tensor that holds the number of a point, so that `vmap` batches it.
    """

    def __init__(self, pure: PureFunction, taped: bool) -> None:
        self.pure, self.taped = pure, taped
        self.points: list[Point] = []
        self.value: Any = None

    def at(self, token: torch.Tensor) -> Apply:
        return lambda sweep, operands: _Sweep.apply(self, sweep, token, *operands)


class _Value(torch.autograd.Function):
    """From a use and the leaves of `wrt`, to a token and the numeric leaves of the outputs."""

    @staticmethod
    def forward(use: _Use, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        point, use.value = use.pure.run(list(map(as_numpy, tensors)), taped=use.taped)
        use.points.append(point)
        arrays = (np.require(a, None, ["C", "W"]) for a in numeric_leaves(use.value).values())
        return torch.tensor(len(use.points) - 1), *map(torch.from_numpy, arrays)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.use, *tensors = inputs
        ctx.is_float = [t.is_floating_point() or t.is_complex() for t in output]
        ctx.save_for_backward(output[0], *tensors)
        ctx.save_for_forward(output[0], *tensors)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        token, *tensors = ctx.saved_tensors
        seeds = [grad for grad, is_float in zip(grads, ctx.is_float, strict=True) if is_float]
        return None, *Sweep().cotangents(ctx.use.at(token), tensors, seeds)

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> Any:
        token, *tensors = ctx.saved_tensors
        tangents = iter(Sweep().tangents(ctx.use.at(token), tensors, given[1:], len(tensors)))
        return tuple(next(tangents) if is_float else None for is_float in ctx.is_float)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> Any:
        return _one_by_one(_Value, info.batch_size, in_dims, inputs)


class _Sweep(torch.autograd.Function):
    """From a use, a sweep, a token and the sweep's operands, to its results."""

    @staticmethod
    def forward(use: _Use, sweep: Sweep, token: Any, *operands: Any) -> tuple[torch.Tensor, ...]:
        results = use.pure.sweep(sweep, use.points[int(token)], list(map(as_numpy, operands)))
        return tuple(map(torch.from_numpy, results))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.use, ctx.sweep, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        token, *operands = ctx.saved_tensors
        return None, None, None, *ctx.sweep.cotangents(ctx.use.at(token), operands, grads)

    @staticmethod
    def jvp(ctx: Any, *given: Any) -> Any:
        token, *operands = ctx.saved_tensors
        leaves = len(ctx.use.pure.leaves)
        return tuple(ctx.sweep.tangents(ctx.use.at(token), operands, given[3:], leaves))

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> Any:
        return _one_by_one(_Sweep, info.batch_size, in_dims, inputs)


def _one_by_one(function: Any, count: int, dims: Sequence[Any], inputs: Sequence[Any]) -> Any:
    if not count:
        raise UnsupportedError("pyad can't map over a batch of length 0. Skip the call for it.")
    pairs = list(zip(inputs, dims, strict=True))
    rows = [
        function.apply(*(x if dim is None else x.select(dim, k) for x, dim in pairs))
        for k in range(count)
    ]
    return tuple(map(torch.stack, zip(*rows, strict=True))), 0
