"""A pure function as PyTorch autograd functions: one for its value, and one for every sweep."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.function import FunctionCtx

from pyad.call.plan.trees import Leaf
from pyad.call.run.saved_forward import SavedForward
from pyad.errors import UnsupportedError
from pyad.interop.pure import (
    PureFunction,
    members_of,
    mismatch,
    numeric_leaves,
    stacked,
    with_numeric_leaves,
)
from pyad.interop.sweeps import PUSHFORWARD, Apply, Sweep
from pyad.interop.torch_modes import (
    ForwardDigests,
    as_one_operation,
    is_in_backward,
    is_tracing,
    is_under_checkpoint,
    uncompiled,
)


def as_numpy(argument: Any) -> Any:
    """A tensor's own memory as an array, and anything else as it is."""
    if not isinstance(argument, torch.Tensor):
        return argument
    if argument._is_zerotensor():  # Forward mode has tensors of zeros that own no memory.
        argument = torch.zeros(argument.shape, dtype=argument.dtype)
    return argument.numpy(force=True)


def wrapped(pure: PureFunction) -> Callable[..., Any]:
    digests = ForwardDigests(pure.spec.parameters.function)

    @uncompiled
    def function(*values: object) -> Any:
        tensors = [_tensor(*operand) for operand in pure.operands(values)]
        taped = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
        use = _Use(pure, taped, digests)
        _, *outputs = _Value.apply(use, *tensors)
        value, use.value = use.value, None
        return with_numeric_leaves(value, outputs)

    function.__name__ = function.__qualname__ = pure.spec.parameters.function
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
    """One call in an autograd graph. Under `vmap` it has a saved sweep for each member.

    A *token* is a tensor that holds the number of a saved sweep, so that `vmap` batches it.
    Under `vmap` every operand has leading axes of members, and the token has those alone.
    """

    def __init__(self, pure: PureFunction, taped: bool, digests: ForwardDigests) -> None:
        self.pure, self.value = pure, None
        self._taped, self._digests, self._is_traced = taped, digests, is_tracing()
        self._saved: list[SavedForward] = []

    def at(self, token: torch.Tensor) -> Apply:
        return lambda sweep, operands: _Sweep.apply(self, sweep, token, *operands)

    def run(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs, start = list(map(as_numpy, tensors)), len(self._saved)
        batch = self.pure.batch_of(inputs[0].shape)
        runs = self.pure.run_each(members_of(inputs, batch), taped=self._taped)
        self._saved += [saved for saved, _ in runs]
        self.value = runs[-1][1]
        outputs: list[np.ndarray] = []
        for array in stacked([list(numeric_leaves(value).values()) for _, value in runs], batch):
            # Autograd would not know that a write to one output changes another.
            is_shared = any(np.may_share_memory(array, other) for other in outputs)
            outputs.append(np.require(array.copy() if is_shared else array, None, ["C", "W"]))
        if self._is_traced:
            self._digests.check(inputs, outputs, is_repeat=start > 0)
        elif is_under_checkpoint():
            self._digests.check(inputs, outputs, is_repeat=is_in_backward())
        token = torch.arange(start, len(self._saved)).reshape(batch)
        return [token, *map(torch.from_numpy, outputs)]

    def sweep(
        self, sweep: Sweep, token: torch.Tensor, *operands: torch.Tensor
    ) -> list[torch.Tensor]:
        saved, batch = [self._saved[k] for k in token.reshape(-1).tolist()], tuple(token.shape)
        members = members_of(list(map(as_numpy, operands)), batch)
        results = stacked(self.pure.sweep_each(sweep, saved, members), batch)
        return list(map(torch.from_numpy, results))


class _Value(torch.autograd.Function):
    """The autograd function from the leaves of `wrt` to a token and the outputs' leaves."""

    @staticmethod
    def forward(use: _Use, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return as_one_operation(use.run, tensors)

    @staticmethod
    def setup_context(
        ctx: FunctionCtx, inputs: tuple[Any, ...], output: Sequence[torch.Tensor]
    ) -> None:
        ctx.use, *tensors = inputs
        ctx.is_float = [t.is_floating_point() or t.is_complex() for t in output]
        ctx.save_for_backward(output[0], *tensors)
        ctx.save_for_forward(output[0], *tensors)

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: torch.Tensor) -> Any:
        token, *tensors = ctx.saved_tensors
        seeds = [grad for grad, is_float in zip(grads, ctx.is_float, strict=True) if is_float]
        return None, *Sweep().cotangents(ctx.use.at(token), tensors, seeds)

    @staticmethod
    def jvp(ctx: FunctionCtx, *given: torch.Tensor) -> Any:
        token, *tensors = ctx.saved_tensors
        tangents = iter(ctx.use.at(token)(PUSHFORWARD, [*tensors, *given[1:]]))
        return tuple(next(tangents) if is_float else None for is_float in ctx.is_float)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> Any:
        return _Value.apply(*_members_first(info.batch_size, in_dims, inputs)), 0


class _Sweep(torch.autograd.Function):
    """The autograd function from a use, a sweep, a token and operands to the sweep's results."""

    @staticmethod
    def forward(
        use: _Use, sweep: Sweep, token: torch.Tensor, *operands: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        return as_one_operation(functools.partial(use.sweep, sweep), (token, *operands))

    @staticmethod
    def setup_context(
        ctx: FunctionCtx, inputs: tuple[Any, ...], output: Sequence[torch.Tensor]
    ) -> None:
        ctx.use, ctx.sweep, *tensors = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: torch.Tensor) -> Any:
        token, *operands = ctx.saved_tensors
        return None, None, None, *ctx.sweep.cotangents(ctx.use.at(token), operands, grads)

    @staticmethod
    def jvp(ctx: FunctionCtx, *given: torch.Tensor) -> Any:
        token, *operands = ctx.saved_tensors
        leaves = len(ctx.use.pure.leaves)
        return tuple(ctx.sweep.tangents(ctx.use.at(token), operands, given[3:], leaves, _Sum.apply))

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> Any:
        return _Sweep.apply(*_members_first(info.batch_size, in_dims, inputs)), 0


class _Sum(torch.autograd.Function):
    """`a + b`, for a `jvp`, in which an outer level of forward mode would miss a plain sum."""

    @staticmethod
    def forward(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return a + b

    @staticmethod
    def setup_context(
        ctx: FunctionCtx, inputs: tuple[Any, ...], output: Sequence[torch.Tensor]
    ) -> None:
        pass

    @staticmethod
    def backward(ctx: FunctionCtx, *grads: torch.Tensor) -> Any:
        return grads * 2

    @staticmethod
    def jvp(ctx: FunctionCtx, *given: torch.Tensor) -> Any:
        return _Sum.apply(*given)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[Any], *inputs: Any) -> Any:
        return _Sum.apply(*_members_first(info.batch_size, in_dims, inputs)), 0


def _members_first(count: int, dims: Sequence[Any], inputs: Sequence[Any]) -> Iterator[Any]:
    if not count:
        raise UnsupportedError("pyad can't map over a batch of length 0. Skip the call for it.")
    for x, dim in zip(inputs, dims, strict=True):
        if isinstance(x, torch.Tensor):
            x = x.expand(count, *x.shape) if dim is None else x.movedim(dim, 0)
        yield x
