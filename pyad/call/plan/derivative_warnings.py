"""Issuing the `DerivativeWarning`s that a sweep has drawn, if they bear on its results."""

from __future__ import annotations

import contextlib
import warnings
from typing import TYPE_CHECKING

import numpy as np

from pyad import _core
from pyad.errors import DerivativeWarning
from pyad.recording.call_paths import unnumbered

if TYPE_CHECKING:
    from pyad.call._fast import Runner

_SHOWN: dict[str | tuple[str, type[Warning], int], int] = {}
"""In place of a module's `__warningregistry__`, so that the default filter shows each once."""


def report(runner: Runner, has_derivatives: bool) -> None:
    """Warn, once in a call, of each condition that held in the runner's latest sweeps."""
    for warning in runner.arena.take_warnings():
        key = warning.text, unnumbered(*warning.place)
        if key not in runner.warned and _reaches_a_result(runner, warning, has_derivatives):
            runner.warned.add(key)
            issue(warning)


def issue(warning: _core.Warning) -> None:
    place = unnumbered(*warning.place)
    warnings.warn_explicit(warning.text, DerivativeWarning, *place, registry=_SHOWN)


def _reaches_a_result(runner: Runner, warning: _core.Warning, has_derivatives: bool) -> bool:
    """Whether the results change when the data that `warning` is about does."""
    plan, arena = runner.plan, runner.arena
    if plan.recording.communicates:  # One rank can't run again alone.
        return True
    reverse = has_derivatives and plan.has_reverse
    wanted = list(range(len(plan.function.results)))
    if has_derivatives and plan.derivatives is not None:
        wanted = [k for k, _ in plan.derivative_results]
    elif plan.has_reverse:  # The reverse sweep's results are not there yet.
        return True
    if any(np.isnan(runner.result(k)).any() for k in wanted):  # That would hide any change.
        return True
    plain = [runner.result(k).tobytes() for k in wanted]
    arena.perturb(warning)
    try:
        with runner.journal.sealed() if runner.journal else contextlib.nullcontext():
            has_failed = runner.repeat(arena, reverse) is not None
        differs = has_failed or plain != [runner.result(k).tobytes() for k in wanted]
    except Exception:  # A rule has rejected the perturbed data.
        differs = True
    finally:
        arena.perturb(None)
    if (failure := runner.repeat(arena, reverse)) is not None:
        raise _core.InternalError(f"a sweep failed when it ran again: {failure}")
    arena.take_warnings()
    return differs
