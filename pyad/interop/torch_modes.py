"""A wrapped function under `torch.compile`, under tracing, and under `checkpoint`."""

import functools
import hashlib
import sys
from collections import deque
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import numpy as np
import torch

from pyad.errors import UnsupportedError

_MOST_PASSES = 2**16

_traced: list[Callable[..., list[torch.Tensor]]] = []
"""The routines that graphs call by number. A graph doesn't say when it is dropped."""


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `torch.compile` calls as it is. The compiler is slow to import."""
    disabled: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*args: object) -> Any:
        if not disabled and "torch._dynamo" in sys.modules:
            disabled.append(torch.compiler.disable(function))
        return disabled[0](*args) if disabled else function(*args)

    return call


def is_tracing() -> bool:
    """Whether `make_fx` is turning what runs into a graph, as it does for `linearize`."""
    tracing = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return tracing is not None and tracing.get_proxy_mode() is not None


@uncompiled
def as_one_operation(
    routine: Callable[..., list[torch.Tensor]], tensors: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, ...]:
    """`routine(*tensors)`, whose results a tracer would otherwise take for constants."""
    if not is_tracing():
        return tuple(routine(*tensors))
    if any(type(tensor) not in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
        raise UnsupportedError(
            "pyad can't be traced on tensors that have no data, as by torch.export.\n"
            "Call the function outside the exported part."
        )
    _traced.append(routine)
    return tuple(_operator()(len(_traced) - 1, list(tensors)))


@functools.cache
def _operator() -> Any:
    def call(number: int, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        return _traced[number](*tensors)

    return torch.library.custom_op("pyad::call", call, mutates_args=())


def is_under_checkpoint() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "torch.utils.checkpoint":
        frame = frame.f_back
    return frame is not None


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class ForwardDigests:
    """Digests of forward passes that PyTorch may repeat, trusting that nothing differs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._digests: deque[tuple[bytes, bytes]] = deque(maxlen=_MOST_PASSES)

    def check(
        self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], *, is_repeat: bool
    ) -> None:
        """Note a pass, or compare a repeat with the passes that had its inputs."""
        this, earlier = (_digest(inputs), _digest(outputs)), self._digests
        if not is_repeat:
            earlier.append(this)
        elif this not in reversed(earlier) and any(key == this[0] for key, _ in earlier):
            raise UnsupportedError(
                f"PyTorch has run `{self._name}` again, for a checkpoint or a traced graph, and it "
                "gave other outputs: it draws random numbers, or what it reads has changed.\n"
                "Call it outside the checkpoint, and use torch.func.jvp in place of linearize."
            )


def _digest(arrays: Sequence[np.ndarray]) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
