"""A loss that all ranks return.

The sweeps give the derivative of the sum of what the ranks return. Where they all return one loss,
as after `allreduce`, that would count it once for each, so `gradient` shares its seed among them.
Equal values alone don't show that it is one loss: the ranks' own terms may just be equal.
"""

import enum
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pyad import _core
from pyad.errors import UnsupportedError
from pyad.mpi.tracing.messages import Traffic
from pyad.mpi.transport.call_scope import current_scope
from pyad.mpi.transport.objects import allgather
from pyad.record.state.context import RecordingContext
from pyad.recording.journal import current_journal
from pyad.tracing import Array, Scalar
from pyad.tracing.arrays import compute
from pyad.tracing.elements import op, real


class _Origin(enum.Enum):
    """The provenance of a returned number: what it is computed from."""

    OWN = enum.auto()  # nothing that a collective gave to all ranks
    SHARED = enum.auto()  # such results alone
    MIXED = enum.auto()


def weighted(context: RecordingContext, returned: Any, wrt: Sequence[int]) -> Any:
    """`returned`, where the derivative of its loss is this rank's share.

    Every rank that communicates must come here, whatever it returns.
    """
    if not context.mpi_calls or "return" not in context.request.outputs:
        return returned
    is_pair = type(returned) in (tuple, list) and len(returned) == 2
    loss = returned[0] if is_pair else returned
    is_loss = isinstance(loss, Scalar | Array) and not loss.dims and loss.dtype.kind == "f"
    trace, origin = context.trace, _Origin.OWN
    value, share = _core.local("loss", "float64"), _core.local("share", "float64")
    number = real(loss.element(())) if is_loss else _core.constant(0.0, "float64")
    if is_loss:
        origin = _origin(context, number, wrt)
    trace.assign((), _core.load(value), _core.cast(number, "float64"))
    trace.call("share", partial(_routine, origin), [value], [share], effect=True, observer=True)
    if origin is _Origin.OWN:
        return returned
    scaled = op("multiply", number, _core.cast(_core.load(share), number.dtype))
    number = op("with_derivative", number, scaled)
    if isinstance(loss, Scalar):
        loss = Scalar.fixed(trace, number, loss.pytype)
    else:
        loss = compute((), loss.dtype, number)
    return type(returned)((loss, returned[1])) if is_pair else loss


def _origin(context: RecordingContext, loss: _core.Expr, wrt: Sequence[int]) -> _Origin:
    traffic, inputs = context.state_of(Traffic), [buffer for buffer, _ in context.trace.inputs]
    sources = context.trace.activity.sources(loss.buffers, stops=traffic.shared)
    combined = [traffic.shared[buffer] for buffer in sources if buffer in traffic.shared]
    own = traffic.received | {inputs[k] for k in wrt}
    if not any(combined):  # Parameters are often broadcast to ranks that have different data.
        own |= {buffer for buffer in inputs if buffer.shape}
    if not combined:
        return _Origin.OWN
    return _Origin.SHARED if own.isdisjoint(sources - traffic.shared.keys()) else _Origin.MIXED


def _routine(origin: _Origin, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
    # Every operator asks, since another may sweep at the same point with this journal.
    count = current_journal().once(partial(_sharers, origin, float(inputs[0])))
    if not current_scope().counts_losses:
        count = 1
    elif count is None:
        raise UnsupportedError(
            f"All ranks return {inputs[0]}, computed from both a collective's result and their own "
            "data. pyad can't tell whether that is one loss, or equal terms of a sum.\n"
            "Make `allreduce` of the rank's part the last step, or use a pullback with the seeds "
            "that you mean."
        )
    outputs[0][...] = 1 / count


def _sharers(origin: _Origin, value: float) -> int | None:
    """The number of ranks whose loss is this one, if that can be told."""
    channels = list(current_scope().spread_on)
    ranks, is_clear = {channel.world_rank for channel in channels}, True
    for channel in channels:
        reports = allgather(channel.comm, (origin, value, ranks))
        reports = [report for report in reports if report[0] is not _Origin.OWN]
        if origin is _Origin.OWN or len(reports) < 2 or any(r[1] != value for r in reports):
            continue
        if math.isfinite(value) and any(report[0] is _Origin.MIXED for report in reports):
            is_clear = False
        ranks = ranks.union(*(report[2] for report in reports))
    return max(len(ranks), 1) if is_clear else None
